"""Point and box prompts, and their CSV format."""

from dataclasses import dataclass
from pathlib import Path

from vslot.errors import VslotError
from vslot.io.csv_table import CsvTable, parse_integer
from vslot.types import VOID_ID
from vslot.video.paths import wrap_read_errors

REQUIRED_PROMPT_COLUMNS, PROMPT_POINT_COLUMNS, PROMPT_BOX_COLUMNS = (
    ("frame", "id"),
    ("x", "y"),
    ("left", "top", "width", "height"),
)


@dataclass(frozen=True)
class SparsePrompt:
    """A point, or a box with its top left pixel at x, y."""

    origin: str  # the option or file line, for error messages
    frame: int | None  # None for the first frame that is read
    id: int  # 0 is background
    x: float
    y: float
    size: tuple[float, float] | None = None  # a box's width and height


def read_prompt_table(file: Path) -> list[SparsePrompt]:
    with wrap_read_errors(file):
        table = CsvTable(file, file.read_bytes(), REQUIRED_PROMPT_COLUMNS)
    column_sets = [
        columns for columns in (PROMPT_BOX_COLUMNS, PROMPT_POINT_COLUMNS) if set(columns) <= set(table.header)
    ]
    if not column_sets:
        raise VslotError(
            f"{file}: needs a header with frame, id, and either x, y or left, top, width, height; "
            "a mask must be a PNG file"
        )
    names = [*REQUIRED_PROMPT_COLUMNS, *(name for columns in column_sets for name in columns)]

    def parse_row(cells: list[str]) -> tuple[int, int, list[float]]:
        row = dict(zip(names, cells, strict=True))
        frame, track_id = parse_integer(row["frame"]), parse_integer(row["id"])
        if not isinstance(frame, int) or frame < 0:
            raise ValueError(f"the frame must be an integer from 0 up, not {row['frame']!r}")
        if not isinstance(track_id, int) or not 0 <= track_id < 2**16 or track_id == VOID_ID:
            raise ValueError(f"the id must be an integer from 0 to 65535 except {VOID_ID}, not {row['id']!r}")
        # If a row has both, as in tracks.csv, use the box: a centroid may lie outside its object.
        columns = next(
            (columns for columns in column_sets if any(row[name] for name in columns)), column_sets[-1]
        )
        if empty := [name for name in columns if not row[name]]:
            raise ValueError(f"{empty[0]} is empty")
        coordinates = [table.parse_number(row[name]) for name in columns]
        if any(side <= 0 for side in coordinates[2:]):
            raise ValueError("a box needs a width and a height above 0")
        return frame, track_id, coordinates

    return [
        SparsePrompt(f"{file}, line {line}", frame, track_id, x, y, (size[0], size[1]) if size else None)
        for line, (frame, track_id, (x, y, *size)) in table.parse_rows(table.find_columns(names), parse_row)
    ]


def format_prompt_table(prompts: list[SparsePrompt]) -> str:
    rows: list[tuple[object, ...]] = [(*REQUIRED_PROMPT_COLUMNS, *PROMPT_POINT_COLUMNS, *PROMPT_BOX_COLUMNS)]
    for prompt in prompts:
        coordinates = (
            ("", "", prompt.x, prompt.y, *prompt.size)
            if prompt.size
            else (prompt.x, prompt.y, "", "", "", "")
        )
        rows.append((prompt.frame, prompt.id, *coordinates))
    return "".join(",".join(map(str, row)) + "\n" for row in rows)
