"""Format scores as a text table."""

from vslot.evaluation.scores import CLIP_MEAN_METRICS, OBJECT_MEAN_METRICS, Scores

MASK_METRIC_COLUMNS = (
    "frames",
    "objects",
    "proposals",
    *OBJECT_MEAN_METRICS,
    *CLIP_MEAN_METRICS,
    "id switches",
)
TRACK_METRIC_COLUMNS = ("frames", "objects", "proposals", "IDF1", "recall", "precision", "id switches")
SHORT_NAMES = {"proposals": "ids", "identity ratio": "HIR", "id switches": "switches"}
SWITCH_TEMPLATE = "{clip}, frame {frame}: object {object} goes from id {from} to id {to}"


def format_table(results: Scores) -> str:
    """Format a row per clip and a summary row. `results` has "clips" (scores by name) and "overall"."""
    overall = results["overall"]
    columns = [
        name
        for name in (TRACK_METRIC_COLUMNS if "IDF1" in overall else MASK_METRIC_COLUMNS)
        if overall[name] is not None
    ]
    named_scores = [*results["clips"].items(), *([("all", overall)] if overall["clips"] > 1 else [])]
    rows = [["clip", *(SHORT_NAMES.get(name, name) for name in columns)]]
    rows += [[clip, *(_format_cell(name, scores[name]) for name in columns)] for clip, scores in named_scores]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=False)])
        for row in rows
    ]

    for clip, scores in results["clips"].items():
        lines += [SWITCH_TEMPLATE.format(clip=clip, **switch) for switch in scores.get("switches", [])]
    if overall["clips"] > 1 and overall.get("J, one object") is not None:
        lines.append(f"J on clips with one object: {overall['J, one object']:.1f}")
    if overall.get("same id after gap") is not None or overall.get("gaps left out"):
        rate = _format_cell("", overall["same id after gap"])
        lines.append(
            f"Same id after 2 to 5 s out of sight, in percent: {rate} "
            f"({overall['gaps kept']} kept, {overall['gaps renumbered']} renumbered, "
            f"{overall['gaps missed']} missed; {overall['gaps left out']} left out as never found before)"
        )
    return "\n".join(lines + [f"Warning: {warning}" for warning in results.get("warnings", [])])


def _format_cell(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    return str(value) if isinstance(value, int) else f"{value:.{2 if name == 'identity ratio' else 1}f}"
