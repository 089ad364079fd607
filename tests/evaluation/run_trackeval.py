"""Scores ROOT/trackers/vslot against ROOT/truth with TrackEval, in an environment that has it."""

import json
import sys
from pathlib import Path

import trackeval

root = Path(sys.argv[1])
davis = trackeval.datasets.DAVIS(
    {"GT_FOLDER": str(root / "truth"), "TRACKERS_FOLDER": str(root / "trackers"), "TRACKER_SUB_FOLDER": ""}
)
results = {}
for match_by in ("J", "J&F"):
    metric = trackeval.metrics.JAndF()
    metric.optim_type = match_by
    raw = {name: davis.get_raw_seq_data("vslot", name) for name in davis.seq_list}
    clips = {
        name: metric.eval_sequence(davis.get_preprocessed_seq_data(raw[name], "general")) for name in raw
    }
    results[match_by] = clips | {"all": metric.combine_sequences(clips)}
(root / "scores.json").write_text(json.dumps(results))
