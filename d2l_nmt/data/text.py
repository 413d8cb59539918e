"""Lines of text: reading them, and making equal sentences equal strings."""

import codecs
import gzip
import re
import unicodedata
import zlib
from pathlib import Path

from d2l_nmt.messages import UserError

MAX_LINE_CHARS = 1_000_000
MAX_FILE_CHARS = 2_000_000_000

# Controls other than white space, the soft hyphen, zero-width spaces, direction marks and
# surrogates. The joiners U+200C and U+200D are spelling, and stay.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f"
    "\u202a-\u202e\u2060\u2066-\u2069\ud800-\udfff\ufeff]"
)
_UNDECODED = re.compile("[\udc80-\udcff]|\x00.\x00.\x00")  # Bad bytes, or UTF-16 read as UTF-8.


def clean(text: str) -> str:
    """NFC, with no invisible characters and with single spaces."""
    if not text.isprintable():
        text = _INVISIBLE.sub("", text)
    return unicodedata.normalize("NFC", " ".join(text.split()))


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except LookupError:
        raise UserError(f"--encoding {encoding!r} is unknown: try cp1252 or utf-16") from None


def check_line(line: str, encoding: str) -> None:
    """Refuse a line, decoded with `surrogateescape`, that is not text or has no sensible end."""
    if len(line) > MAX_LINE_CHARS:
        raise UserError(f"over the limit of {MAX_LINE_CHARS:,} characters in a line")
    if not line.isprintable() and _UNDECODED.search(line):
        raise UserError(not_text(encoding))


def not_text(encoding: str) -> str:
    name = codecs.lookup(encoding).name.upper()
    return f"not {name} text: name its encoding, as in --encoding cp1252 or --encoding utf-16"


def read_lines(path: Path, encoding: str) -> list[str]:
    """The lines of a file, which may be gzipped. Only LF, CRLF and CR end a line."""
    check_encoding(encoding)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    lines: list[str] = []
    size = 0
    try:
        with opener(path, "rt", encoding=encoding, errors="surrogateescape") as file:
            while line := file.readline(MAX_LINE_CHARS + 2):
                size += len(line) + 50  # What an empty string costs, too.
                if size > MAX_FILE_CHARS:
                    raise UserError("the file is over the limit of 2 GB of text")
                line = line.removesuffix("\n")
                check_line(line, encoding)
                lines.append(line if lines else line.removeprefix("\ufeff"))
    except UserError as error:
        raise UserError(f"{path}, line {len(lines) + 1}: {error}") from None
    except UnicodeError:
        raise UserError(f"{path}: {not_text(encoding)}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None
    return lines
