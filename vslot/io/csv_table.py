"""Read CSV tables as spreadsheets save them, in any locale."""

import csv
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from vslot.errors import VslotError

DELIMITERS = ",;\t "
MAX_HEADER_LINE_COUNT = 20  # a title may come before the header
GROUPED_NUMBER = re.compile(r"-?\d{1,3}( \d{3})+([.,]\d+)?")  # thousands grouped by spaces, as in French


class CsvTable:
    """The header is the first line with all `required` names. It is empty if there is none."""

    def __init__(self, file: Path, data: bytes, required: Sequence[str]) -> None:
        self.file = file
        # Escapes keep names distinct that differ only in bytes of a legacy encoding.
        text = data.decode(json.detect_encoding(data), errors="backslashreplace")
        self.lines = [_normalize_line(line) for line in text.splitlines()]
        self._decimal_marks: set[str] = set()
        self._start, self.delimiter, self.header = self._find_header(required)

    def _find_header(self, required: Sequence[str]) -> tuple[int, str, list[str]]:
        """Return the number of lines before the data, the delimiter, and the column names."""
        for line_index, line in enumerate(self.lines[:MAX_HEADER_LINE_COUNT]):
            for delimiter in DELIMITERS:
                cells = line.split(delimiter)
                if delimiter != " ":
                    cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
                header = [cell.strip().casefold() for cell in cells]
                if set(required) <= set(header):
                    return line_index + 1, delimiter, header
        return 0, ",", []

    def find_columns(self, names: Sequence[str]) -> list[int]:
        if duplicates := [name for name in names if self.header.count(name) > 1]:
            raise VslotError(f"{self.file}: has two columns named {duplicates[0]}")
        return [self.header.index(name) for name in names]

    def parse_rows[Row](
        self, columns: Sequence[int], parse: Callable[[list[str]], Row]
    ) -> Iterator[tuple[int, Row]]:
        """Yield each row's line number and `parse` of its cells in `columns`.

        `parse` may raise ValueError.
        """
        reader = csv.reader(self.lines[self._start :], delimiter=self.delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if self.header and "".join(cells[len(self.header) :]).strip():
                    raise ValueError("has more cells than the header")
                if "".join(cells).strip():
                    selected = [
                        " ".join(cells[column].split()) if column < len(cells) else "" for column in columns
                    ]
                    yield self._start + reader.line_num, parse(selected)
        except (ValueError, csv.Error) as error:
            raise VslotError(f"{self.file}, line {self._start + reader.line_num}: {error}") from error

    def parse_number(self, cell: str) -> float:
        """Parse a float. The last point or comma is the decimal mark, and the other may group thousands."""
        mark, other = (",", ".") if cell.rfind(",") > cell.rfind(".") else (".", ",")
        if mark in cell:
            self._decimal_marks.add(mark)
        may_be_thousands = self.delimiter == mark and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell)
        if may_be_thousands or len(self._decimal_marks) > 1:
            raise ValueError(f"cannot tell the decimal mark of {cell!r}; save the numbers without grouping")
        try:
            value = float(_remove_grouping(cell).replace(other, "").replace(mark, "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise ValueError(f"{cell!r} is not a number")
        return value


def parse_integer(cell: str) -> int | str:
    """Parse 7, 7.0 and 7,00 as 7. Other text is returned unchanged, including 7.000, which may be 7000."""
    match = re.fullmatch(r"(-?\d+)(?:[.,](?!000$)0+)?", _remove_grouping(cell))
    return int(match[1]) if match else cell


def _remove_grouping(cell: str) -> str:
    return cell.replace(" ", "") if GROUPED_NUMBER.fullmatch(cell) else cell


def _normalize_line(line: str) -> str:
    """Normalize spaces and minus signs, remove format characters, and apply NFC."""
    line = line.replace(r"\xa0", " ")  # the no-break space of the Windows code pages, as escaped by decoding
    line = line.replace("\0", "")  # padding of fixed-width exports
    if line.isascii():
        return line
    replacements = {"Zs": " ", "Cf": ""}
    characters = (replacements.get(unicodedata.category(character), character) for character in line)
    return unicodedata.normalize("NFC", "".join(characters)).replace("\N{MINUS SIGN}", "-")
