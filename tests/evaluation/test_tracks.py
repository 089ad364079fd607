"""Scores against ground-truth points and boxes."""

import json
import os
import subprocess
from itertools import permutations

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import vslot
from benchmarks import field
from tests.fakes import write_fake_run
from vslot import VslotError
from vslot.evaluation.ground_truth_tracks import GroundTruthTracks, TrackPoints, read_ground_truth_tracks
from vslot.evaluation.track_runs import compute_default_radius
from vslot.evaluation.track_scores import score_tracks

pytestmark = pytest.mark.usefixtures("fake_session")

PLAIN = "frame,id,x,y\n0,7,1151.5,20\n1,7,3.25,21\n"


def create_points(rows):
    """Create points from rows of frame, id, x, y and optionally w and h."""
    rows = np.array(rows, float) if len(rows) else np.empty((0, 6))
    sizes = rows[:, 4:] if rows.shape[1] > 4 else None
    return TrackPoints(rows[:, 0].astype(int), rows[:, 1].astype(int), rows[:, 2:4], sizes)


def compute_scores(predicted, expected, radius=None):
    points = create_points(expected)
    ground_truth = GroundTruthTracks(points, list(range(points.ids.max() + 1)))
    return score_tracks(create_points(predicted), ground_truth, set(points.frames.tolist()), radius)


def get_metrics(scores):
    return [round(scores[name], 1) for name in ("IDF1", "recall", "precision", "id switches")]


def test_a_switch_a_miss_and_a_false_positive():
    expected = [(t, n, 100 * n, 0) for t in range(5) for n in range(2)]
    predicted = [(t, 1 + (n + (t >= 3)) % 2, x + 3, 4) for t, n, x, _ in expected[1:]] + [
        (0, 9, 0, 5.1),
        (1, 9, 50, 0),
    ]
    scores = compute_scores(predicted, expected, radius=5)
    assert get_metrics(scores) == [round(200 * 5 / 21, 1), 90, round(900 / 11, 1), 2]
    assert scores["switches"] == [
        {"frame": 3, "object": 0, "from": 1, "to": 2},
        {"frame": 3, "object": 1, "from": 2, "to": 1},
    ]
    assert get_metrics(compute_scores([], expected, radius=5)) == [0, 0, 0, 0]


def test_a_match_persists_within_the_radius():
    predicted = [(0, 1, 0, 0), (1, 1, 4, 0), (1, 2, 0, 0), (2, 1, 6, 0), (2, 2, 0, 0)]
    switches = compute_scores(predicted, [(t, 0, 0, 0) for t in range(3)], radius=5)["switches"]
    assert switches == [{"frame": 2, "object": 0, "from": 1, "to": 2}]


@pytest.mark.parametrize(
    ("box", "recall"),
    [((15, 0, 60, 10), 100), ((15, 0, 61, 10), 0), ((10, 0, 30, 10), 100), ((11, 0, 30, 10), 0)],
)
def test_boxes_match_from_an_iou_of_a_half(box, recall):
    assert compute_scores([(0, 1, *box)], [(0, 0, 0, 0, 30, 10)])["recall"] == recall


@pytest.mark.parametrize("seed", range(20))
def test_idf1_equals_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    expected, predicted = rng.uniform(0, 10, (2, 6, 4, 2))  # [frames, objects, 2]
    is_close = np.linalg.norm(expected[:, :, None] - predicted[:, None], axis=3) <= 3
    hits = np.array([is_close[:, range(4), order].sum(1) for order in permutations(range(4))])
    rows = [[(t, n, *points[t, n]) for t, n in np.ndindex(6, 4)] for points in (predicted, expected)]
    scores = compute_scores(*rows, radius=3)
    assert scores["IDF1"] == pytest.approx(100 * hits.sum(1).max() / 24)


def test_scores_scale_to_a_thousand_objects():
    expected = [(t, n, 20 * (n % 40) + t, 20 * (n // 40), 8, 8) for t in range(20) for n in range(1000)]
    predicted = [(t, n + 1000 * (t >= 15 and n < 100), *box) for t, n, *box in expected]
    assert (
        get_metrics(compute_scores(predicted, expected))
        == get_metrics(compute_scores(predicted, expected, radius=30))
        == [97.5, 100, 100, 100]
    )


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode("utf-8-sig"),
        "frame;id;x;y\n0;7;1\u202f151,5;20\n1;7;3,25;21".encode(),
        PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "Fische, März;;;\n;;;\nFrame; ID; X; Y\n0;7;1.151,5;20\n;;;\n1,0;7,0;3,25;21".encode("cp1252"),
        b'y,x,note,id,frame,\r20,"1,151.5","a, b",7,0,\r21,3.25,,7,1,\r,,hidden,7,2\rNaN,NaN,,7,3',
    ],
)
def test_spreadsheet_encodings_and_delimiters_are_read(tmp_path, data):
    (tmp_path / "a.csv").write_bytes(data)
    ground_truth = read_ground_truth_tracks(tmp_path / "a.csv")
    assert ground_truth.names == [7]
    assert ground_truth.points.frames.tolist() == [0, 1]
    assert ground_truth.points.centers.tolist() == [[1151.5, 20], [3.25, 21]]


@pytest.mark.parametrize("delimiter", [",", ", ", " ", "\t"])
def test_motchallenge_is_one_based_and_flagged_rows_are_excluded(tmp_path, delimiter):
    (tmp_path / "gt.txt").write_text(
        "1,4,11,21,6,8,1,1,0.5\n1,5,1,1,6,8,0,7,1\n3,4,-1,1,6,8\n".replace(",", delimiter)
    )
    ground_truth = read_ground_truth_tracks(tmp_path / "gt.txt")
    assert ground_truth.names == [4]
    assert ground_truth.points.frames.tolist() == [0, 2]
    assert ground_truth.points.centers.tolist() == [[13, 24], [1, 4]]
    assert ground_truth.points.sizes.tolist() == [[6, 8]] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a header"),
        ("frame,id,x,y\n", "lists no object"),
        ("frame,id,x,y,x\n", "two columns named x"),
        (PLAIN + "1,7,0,0", "line 4: this frame already has"),
        (PLAIN + "2.5,7,0,0", "line 4: the frame must be an integer"),
        (PLAIN + "2,7,left,0", "line 4: 'left' is not a number"),
        (PLAIN + "2,7,1", "line 4: '' is not a number"),
        (PLAIN + "2,7,1,5,2,5", "line 4: has more cells"),
        ('frame,id,x,y\n0,1,"1,151",3', "line 2: cannot tell the decimal mark"),
        ("frame;id;x;y\n0;1;1.151;3,5", "line 2: cannot tell the decimal mark"),
        ("frame,id,x,y,w,h\n0,1,5,5,0,3", "line 2: a box needs"),
    ],
)
def test_an_invalid_table_is_rejected_with_its_line(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(VslotError, match=rf"a\.csv.*{cause}"):
        read_ground_truth_tracks(tmp_path / "a.csv")


def test_default_radius_depends_on_frame_size_and_density():
    for gap, radius in ((400, 20), (10, 5)):
        assert (
            compute_default_radius(
                GroundTruthTracks(create_points([(0, 0, 0, 0), (0, 1, gap, 0)]), [0, 1]), 800, 600
            )
            == radius
        )
    assert compute_default_radius(GroundTruthTracks(create_points([(0, 0, 0, 0)]), [0]), 800, 600) == 20


@pytest.fixture
def tank(tmp_path, square_video):
    """Ground truth for runs/tank/video: the square, and the corner whose id changes three times."""
    write_fake_run(square_video, tmp_path / "runs/tank/video", overlay=False)
    (directory := tmp_path / "data/tank").mkdir(parents=True)
    rows = [f"{t},fish,{20 + 4 * t},36\n{t},snail,2,2\n" for t in range(10)]
    (directory / "points.csv").write_text("frame,id,x,y\n" + "".join(rows))
    return directory


def test_the_command_scores_points_and_lists_switches(command, tank):
    lines = command("eval runs/tank/video data/tank/points.csv --radius 6 --switches").out.splitlines()
    assert lines[0].split() == ["clip", "frames", "objects", "ids", "IDF1", "recall", "precision", "switches"]
    assert lines[1].split() == ["tank", "10", "2", "5", "65.0", "100.0", "100.0", "3"]
    assert lines[2:] == [
        f"tank, frame {3 * n}: object snail goes from id {n + 1} to id {n + 2}" for n in (1, 2, 3)
    ]
    by_default = json.loads(command("eval runs data --json").out)
    assert by_default["overall"]["recall"] == 50
    assert "within 2.3 pixels" in by_default["warnings"][0]
    assert "must be above 0" in command("eval runs data --radius 0").err
    assert "need ground-truth points or boxes" in command("eval runs runs --switches").err


def test_clip_json_sets_the_radius_and_excludes_incomplete_frames(tank, tmp_path):
    table = tank / "points.csv"
    table.write_text(table.read_text().replace("9,snail,2,2\n", "10,fish,0,0\n10,snail,9,9\n"))
    (tank / "clip.json").write_text('{"radius": 6, "partial": true}')
    results = vslot.evaluate(tmp_path / "runs/tank/video", tank)
    assert get_metrics(results["clips"]["tank"]) == [66.7, 100, 100, 2]
    assert results["warnings"] == [f"{table}: 1 of 10 ground-truth frames are not in the run"]
    (tank / "clip.json").write_text('{"radius": "6"}')
    with pytest.raises(VslotError, match=r"clip\.json: radius must be a number"):
        vslot.evaluate(tmp_path / "runs", tank)


def test_a_run_matches_its_own_mot_export(tank, tmp_path):
    vslot.export(tmp_path / "runs/tank/video", tmp_path / "mot/tank/gt/gt.txt", format="mot")
    assert get_metrics(vslot.evaluate(tmp_path / "runs", tmp_path / "mot")["clips"]["tank"]) == [
        100,
        100,
        100,
        0,
    ]


def test_the_benchmark_runs_the_command_with_its_settings_and_a_cold_cache(
    tank, square_video, cache_directory
):
    square_video.rename(tank / "video.mp4")
    out = tank.parent.parent / "out"
    line = [str(tank.parent), "size=112", "overlay=false", "end=0.5", "--true-count", "--out", str(out)]
    completed = CliRunner().invoke(field.main, line, catch_exceptions=False)
    run, scores = vslot.Run.open(out / "tank"), vslot.evaluate(out / "tank", tank)["overall"]
    assert run.settings.size == 112
    assert run.settings.objects == 2
    assert run.frames == 5
    assert not (run.path / "overlay.mp4").exists()
    assert not any(cache_directory.iterdir())
    row = completed.stdout.splitlines()[1].split()
    assert row[0] == "tank"
    assert row[-1] == "10.0"
    assert [float(cell) for cell in row[1:5]] == get_metrics(scores)
    assert np.asarray(Image.open(out / "tank.png")).std() > 10


@pytest.mark.parametrize(("frame_1_predictions", "switch_count"), [([(1, 9, 50, 0)], 1), ([], 0)])
def test_only_the_previous_frame_with_predictions_gives_continuity(frame_1_predictions, switch_count):
    predicted = [(0, 1, 0, 0), *frame_1_predictions, (2, 1, 4, 0), (2, 2, 0, 0)]
    assert (
        compute_scores(predicted, [(t, 0, 0, 0) for t in range(3)], radius=5)["id switches"] == switch_count
    )


TRACKEVAL_CLEAR_SCRIPT = """
import json, sys
import numpy as np
from trackeval.metrics import CLEAR
for line in sys.stdin:
    data = json.loads(line)
    for key in ("gt_ids", "tracker_ids", "similarity_scores"):
        data[key] = [np.array(frame) for frame in data[key]]
    result = CLEAR({"PRINT_CONFIG": False}).eval_sequence(data)
    print("RESULT", result["IDSW"], result["CLR_TP"])
"""


@pytest.mark.skipif("TRACKEVAL_PYTHON" not in os.environ, reason="needs a Python with trackeval")
def test_switches_and_recall_equal_trackeval_in_crowds_with_gaps():
    sequences, actual = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        true_points = rng.uniform(0, 20, (12, 2)) + rng.normal(0, 1, (40, 12, 2)).cumsum(0)
        predicted_points = true_points + rng.normal(0, 2, true_points.shape)
        is_true, is_predicted = rng.random((2, 40, 12)) < 0.8
        is_predicted[rng.random(40) < 0.1] = False
        expected = [(t, n, *true_points[t, n]) for t, n in np.argwhere(is_true)]
        predicted = [(t, n, *predicted_points[t, n]) for t, n in np.argwhere(is_predicted)]
        scores = compute_scores(predicted, expected, radius=5)
        actual.append(f"RESULT {scores['id switches']} {round(scores['recall'] * len(expected) / 100)}")
        similarity = 1 - np.linalg.norm(true_points[:, :, None] - predicted_points[:, None], axis=3) / 10
        sequence = {
            "gt_ids": [np.flatnonzero(row).tolist() for row in is_true],
            "tracker_ids": [np.flatnonzero(row).tolist() for row in is_predicted],
            "similarity_scores": [similarity[t][is_true[t]][:, is_predicted[t]].tolist() for t in range(40)],
            "num_gt_dets": len(expected),
            "num_tracker_dets": len(predicted),
            "num_gt_ids": 12,
            "num_timesteps": 40,
        }
        sequences.append(json.dumps(sequence))
    arguments = [os.environ["TRACKEVAL_PYTHON"], "-c", TRACKEVAL_CLEAR_SCRIPT]
    output = subprocess.check_output(arguments, input="\n".join(sequences), text=True)
    assert actual == [line for line in output.splitlines() if line.startswith("RESULT")]


@pytest.mark.parametrize(
    ("first_id", "second_id", "encoding", "expected"),
    [
        ("left fish", "left\u00a0fish", "utf-8", "left fish"),
        ("left fish", "left\u00a0fish\u00a0", "cp1252", "left fish"),
        ("left fish", "left \u3000fish", "utf-16", "left fish"),
        ("7", "\u200b7\ufeff", "utf-8", 7),
        ("7", "7\0", "utf-8", 7),
        ("1000", "1\u202f000", "utf-8", 1000),
        ("B\u00e4r", "Ba\u0308r", "utf-8", "B\u00e4r"),
    ],
)
def test_visually_identical_ids_are_one_object(tmp_path, first_id, second_id, encoding, expected):
    (tmp_path / "a.csv").write_text(f"frame,id\u00a0,x,y\n0,{first_id},1,2\n1,{second_id},1,2\n", encoding)
    assert read_ground_truth_tracks(tmp_path / "a.csv").names == [expected]


def test_ids_that_differ_in_a_legacy_encoding_stay_distinct(tmp_path):
    (tmp_path / "a.csv").write_text("frame,id,x,y\n0,B\u00e4r,1,2\n1,B\u00f6r,1,2\n", "cp1252")
    assert len(read_ground_truth_tracks(tmp_path / "a.csv").names) == 2
