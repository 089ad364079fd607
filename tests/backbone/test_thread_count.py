from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

import vslot
from vslot.backbone.extractor import FeatureExtractor

SETTINGS = {"size": 56, "device": "cpu"}


@pytest.fixture(autouse=True)
def host_thread_count(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)


def run_in_new_thread(function):
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function).result()


def test_concurrent_calls_preserve_the_host_thread_count(square_frames):
    def segment_and_get_thread_count():
        vslot.segment(square_frames, **SETTINGS)
        return torch.get_num_threads()

    with FeatureExtractor(vslot.Settings(**SETTINGS), with_head=False).inference_context():
        assert torch.get_num_threads() == 1
        assert run_in_new_thread(torch.get_num_threads) == 3
        assert run_in_new_thread(segment_and_get_thread_count) == 3
    assert torch.get_num_threads() == run_in_new_thread(torch.get_num_threads) == 3
