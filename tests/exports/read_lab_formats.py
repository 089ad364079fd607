"""Read the exports in ROOT with the external readers for laboratory results, into ROOT/read.json."""

import json
import sys
from pathlib import Path

from movement.io import load_dataset
from movement.kinematics import compute_path_length
from movement.roi import PolygonOfInterest
from traccuracy.loaders import load_ctc_data

root = Path(sys.argv[1])


def compute_movement_summary():
    positions = load_dataset(root / "dlc.csv", source_software="DeepLabCut", fps=10).position
    positions = positions.sel(keypoint="centre")
    is_inside = PolygonOfInterest(json.loads((root / "zone.json").read_text())).contains_point(positions)
    is_inside = is_inside.transpose("individual", "time").values
    return {
        "distance": compute_path_length(positions).values.tolist(),
        "zone_seconds": (is_inside.sum(1) / 10).tolist(),
        "zone_entries": (is_inside[:, 0] + (is_inside[:, 1:] & ~is_inside[:, :-1]).sum(1)).tolist(),
    }


def read_lineage():
    data = load_ctc_data(str(root / "ctc/cells"), run_checks=True)
    cells = {
        node: [int(values["t"]), int(values["segmentation_id"])] for node, values in data.graph.nodes.items()
    }
    return {
        "divisions": [cells[node] for node in data.get_divisions()],
        "label_changes": sorted(
            [cells[a], cells[b]] for a, b in data.graph.edges if cells[a][1] != cells[b][1]
        ),
    }


(root / "read.json").write_text(json.dumps({"summary": compute_movement_summary(), "ctc": read_lineage()}))
