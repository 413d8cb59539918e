"""From the lines of a file to rows of cells, for each form that corpora come in."""

import csv
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from d2l_nmt.data.columns import Layout, Row, find_header, find_layout
from d2l_nmt.data.text import MAX_LINE_CHARS
from d2l_nmt.messages import UserError, excerpt

_HEAD = 50  # Rows that the form of a file is judged by.
_QUOTED_CELL = re.compile(r'"(?<![^\t\n]")[^"]*(?:""[^"]*)*"(?![^\t\n])')


def read_table(path: Path, lines: list[str], columns: str | None) -> tuple[Layout, Iterator[Row]]:
    """Errors name a line if they can, and leave it to the caller to name the file."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    head = list(itertools.islice(filter(str.strip, lines), _HEAD))
    if suffix in (".jsonl", ".json") or (head and head[0].lstrip().startswith('{"')):
        return _json_table(lines, columns)

    def share(separator: str) -> float:
        return sum(separator in line for line in head) / max(1, len(head))

    if share("\t") < 0.5:
        for delimiter in ",;":
            if _is_csv(head, delimiter, columns, suffix):
                layout, rows = _table(_csv_rows(lines, delimiter), columns)
                return layout, _no_wider(rows, layout, delimiter)
    if share("|||") > share("\t"):
        return _table(_split(lines, "|||"), columns)
    if _has_spreadsheet_quoting(lines):
        return _table(_csv_rows(lines, "\t"), columns)
    return _table(_split(lines, "\t"), columns)


def _table(rows: Iterator[Row], columns: str | None) -> tuple[Layout, Iterator[Row]]:
    rows, ahead = itertools.tee(rows)
    filled = (row for row in ahead if any(cell.strip() for cell in row[1]))
    return find_layout(list(itertools.islice(filled, _HEAD)), columns), rows


def _split(lines: list[str], separator: str) -> Iterator[Row]:
    return enumerate((line.split(separator) for line in lines), 1)


def _csv_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, strict=True, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"line {start}: a quoted cell is not closed properly ({error})") from None


def _is_csv(head: list[str], delimiter: str, columns: str | None, suffix: str) -> bool:
    rows = list(enumerate(csv.reader(head, delimiter=delimiter, skipinitialspace=True)))
    names = {name.strip().casefold() for name in (columns or "").split(",")}
    if find_header(rows) or (
        columns and any(names <= {cell.strip().casefold() for cell in row} for _, row in rows)
    ):
        return True
    # With no header, only an even table will do: sentences are full of commas.
    widths = {len(cells) for _, cells in rows}
    return (
        suffix == ".csv"
        and len(widths) == 1
        and (widths == {2} or bool(columns and max(widths) > 2))
    )


def _no_wider(rows: Iterator[Row], layout: Layout, delimiter: str) -> Iterator[Row]:
    """A cell too many means an unquoted delimiter, which would cut a sentence in two."""
    first, width = (layout.header[0], len(layout.header[1])) if layout.header else (0, 0)
    for number, cells in rows:
        width = width or len(cells)
        if number > first and any(cell.strip() for cell in cells[width:]):
            raise UserError(
                f"line {number}: {len(cells)} cells where the table has {width}: "
                f"put quotation marks round a sentence that contains {delimiter!r}"
            )
        yield number, cells


def _has_spreadsheet_quoting(lines: list[str]) -> bool:
    """Tell a spreadsheet's quotation marks in a tab-separated file from the sentences' own.

    A spreadsheet leaves none outside a quoted cell, and quotes for a reason: a quotation mark,
    a tab or a line break inside, every cell with a comma, or every cell.
    """
    text = "\n".join(lines)
    unquoted, count = _QUOTED_CELL.subn("", text)
    if not count or '"' in unquoted:
        return False
    whole = {line for line in lines if line.startswith('"')}
    insides = [cell[1:-1] for cell in _QUOTED_CELL.findall(text)]
    if any("\t" in inside and ("\n" in inside or f'"{inside}"' in whole) for inside in insides):
        return False  # These marks open in one sentence and close in another.
    return (
        any(mark in inside for inside in insides for mark in '"\n\t')
        or not unquoted.strip()
        or ("," not in unquoted and all("," in inside for inside in insides))
    )


def _json_table(lines: list[str], columns: str | None) -> tuple[Layout, Iterator[Row]]:
    """The first records' keys serve as the header."""
    records = ((number, _json_record(number, line)) for number, line in enumerate(lines, 1))
    head = list(itertools.islice(records, _HEAD))
    keys = list(dict.fromkeys(key for _, record in head for key in record))
    header = (0, keys)
    if len(keys) > 2 and not columns and not find_header([header]):
        raise UserError(f"choose two of the keys {', '.join(keys)} with --columns")
    indices = find_layout([header], columns).indices
    rows = (
        (number, [record.get(key, "") for key in keys])
        for number, record in itertools.chain(head, records)
    )
    return Layout(indices, header), rows


def _json_record(number: int, line: str) -> dict[str, str]:
    try:
        record = json.loads(line, parse_int=str, parse_float=str) if line.strip() else {}
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        form = '{"translation": {"fr": "…", "en": "…"}}'
        raise UserError(f"line {number}: expected {form}, found {excerpt(line)}")
    if isinstance(record.get("translation"), dict):
        record = record["translation"]
    return {key: value if isinstance(value, str) else "" for key, value in record.items()}
