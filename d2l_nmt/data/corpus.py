"""From a user's files to clean sentence pairs, with an account of every line."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from d2l_nmt.data.columns import Layout, Row, find_header
from d2l_nmt.data.formats import read_table
from d2l_nmt.data.text import clean, read_lines
from d2l_nmt.messages import UserError, excerpt

Pair = tuple[str, str]
File = str | os.PathLike[str]
Data = File | Sequence[File] | Sequence[Pair]  # A file, one file for each language, or the pairs.

_ONE_COLUMN = "with one column"


@dataclass
class Report:
    """What was read, and what became of it."""

    name: str
    sides: list[str]
    skipped: Counter[str] = field(default_factory=Counter)  # Lines that are not pairs.
    dropped: Counter[str] = field(default_factory=Counter)  # Pairs that are not kept.
    examples: dict[str, str] = field(default_factory=dict)

    def skip(self, reason: str, example: str) -> None:
        self.skipped[reason] += 1
        self.examples.setdefault(reason, example)

    def drop(self, reason: str, example: str) -> None:
        self.dropped[reason] += 1
        self.examples.setdefault(reason, example)

    def require(self, kept: int) -> None:
        if not kept:
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())
            raise UserError(
                f"{self.name}: no sentence pairs" + (f" left: {reasons}" if reasons else "")
            )

    def describe(self, kept: int, sample: Pair) -> str:
        dropped = self.dropped.total()
        lines = [
            f"{self.name}: read {kept + dropped:,} pairs, kept {kept:,}, dropped {dropped:,}",
            f"  direction: {' → '.join(self.sides)}, as in {' → '.join(map(excerpt, sample))}",
        ]
        for verb, counts in (("skipped", self.skipped), ("dropped", self.dropped)):
            for reason, count in counts.items():
                lines.append(f"  {verb} {count:,} {reason}; first: {self.examples[reason]}")
        return "\n".join(lines)


def read_pairs(
    data: Data, *, reverse: bool = False, columns: str | None = None, encoding: str = "utf-8"
) -> list[Pair]:
    """The clean (source, target) pairs of a corpus."""
    return read_corpus(data, reverse, columns, encoding)[0]


def read_corpus(
    data: Data,
    reverse: bool = False,
    columns: str | None = None,
    encoding: str = "utf-8",
    strict: bool = False,
) -> tuple[list[Pair], Report]:
    """`strict` refuses any line with one column. Otherwise a few are skipped and reported."""
    items: list[Any] = [data] if isinstance(data, str | os.PathLike) else list(data)
    if not all(isinstance(item, str | os.PathLike) for item in items) or not items:
        report = Report("the pairs given", ["first", "second"])
        pairs = _collect(Layout(), _given_rows(items), report, strict=True)
    elif len(items) == 1:
        path = Path(items[0])
        lines = read_lines(path, encoding)
        try:
            layout, rows = read_table(path, lines, columns)
            report = Report(str(path), layout.names)
            pairs = _collect(layout, rows, report, strict)
        except UserError as error:
            raise UserError(
                f"{path}{',' if str(error).startswith('line') else ':'} {error}"
            ) from None
    elif len(items) == 2 and not columns:
        paths = [Path(item) for item in items]
        report = Report(" and ".join(map(str, paths)), [path.name for path in paths])
        rows = _parallel_rows(paths, encoding)
        first = list(itertools.islice(rows, 1))
        layout = Layout(header=find_header(first))
        pairs = _collect(layout, itertools.chain(first, rows), report, strict)
    else:
        raise UserError("give one file of pairs, or one file for each language and no --columns")
    report.require(len(pairs))
    if reverse:
        report.sides.reverse()
        pairs = [(target, source) for source, target in pairs]
    return pairs, report


def _given_rows(items: list[Any]) -> Iterable[Row]:
    for number, item in enumerate(items, 1):
        if not isinstance(item, tuple | list) or [isinstance(s, str) for s in item] != [True] * 2:
            raise UserError(f"pair {number} is not two strings: {excerpt(str(item))}")
        yield number, list(item)


def _parallel_rows(paths: list[Path], encoding: str) -> Iterator[Row]:
    sides = [read_lines(path, encoding) for path in paths]
    shortest = min(map(len, sides))
    if any(line.strip() for lines in sides for line in lines[shortest:]):
        counts = [
            f"{path} has {len(lines):,} lines" for path, lines in zip(paths, sides, strict=True)
        ]
        raise UserError(f"{' but '.join(counts)}: each line needs its translation on the same line")
    return enumerate(map(list, zip(*sides, strict=False)), 1)


def _collect(layout: Layout, rows: Iterable[Row], report: Report, strict: bool) -> list[Pair]:
    first, second = layout.indices
    header_line = layout.header[0] if layout.header else 0
    pairs = []
    for number, cells in rows:
        complete = len(cells) > max(first, second)
        source, target = (clean(cells[first]), clean(cells[second])) if complete else ("", "")
        if source and target and number > header_line:
            pairs.append((source, target))
            continue
        text = clean(" ".join(cells))
        where = f"line {number}, {excerpt(text)}"
        if not text:
            report.skip("blank", f"line {number}")
        elif number <= header_line:
            report.skip("as header" if number == header_line else "as title", where)
        elif complete:
            report.drop("with an empty side", where)
        else:
            report.skip(_ONE_COLUMN, where)

    malformed = report.skipped[_ONE_COLUMN]
    if malformed > (0 if strict else len(pairs)):
        form = "two sentences with a tab or ' ||| ' between them, or a CSV file with a header"
        if layout.indices != (0, 1):
            form = f"at least {max(first, second) + 1} columns"
        raise UserError(f"{report.examples[_ONE_COLUMN]}: expected {form}")
    return pairs
