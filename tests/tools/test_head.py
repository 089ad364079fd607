import pytest
import torch

pytest.importorskip("pybullet")

from tools import train_head as training
from tools.stills import compute_id_fractions, render_batches
from vslot.backbone.dinov2 import Backbone
from vslot.backbone.head import ObjectHead


def test_id_fractions_count_the_pixels_of_each_id():
    ids = torch.tensor([[[0, 1, 2, 2], [1, 1, 2, 2]]], dtype=torch.uint8)
    assert compute_id_fractions(ids, 2)[0, 0, :, :3].tolist() == [[0.25, 0.75, 0], [0, 0, 1]]


def test_pair_loss_is_low_only_for_one_embedding_per_object():
    ids = torch.tensor([[[1, 1, 2, 2]]], dtype=torch.uint8)
    id_fractions, embeddings = compute_id_fractions(ids, 1), torch.eye(3)[ids.long()]
    assert training.compute_pair_loss(embeddings, id_fractions) < 0.01
    assert training.compute_pair_loss(embeddings[:, :, [0, 0, 0, 0]], id_fractions) > 1


def test_both_parts_learn_from_rendered_stills(tmp_path):
    (batch,) = render_batches(
        tmp_path,
        training.render_still,
        [(168, 140)],
        1,
        Backbone("small", torch.device("cpu"), torch.float32),
    )
    torch.manual_seed(0)
    head = ObjectHead()
    for module, loss in (
        (head.patches, training.compute_patch_loss),
        (head.edges, training.compute_edge_loss),
    ):
        initial_loss = loss(head, batch).item()
        training.fit_module(module, lambda batch, loss=loss: loss(head, batch), [batch], 40, 2e-3)
        assert loss(head, batch).item() < 0.95 * initial_loss
