"""Which two columns of a table hold the sentences, and where its header is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from d2l_nmt.data.text import clean
from d2l_nmt.messages import UserError

Row = tuple[int, list[str]]  # A line number and the cells.

# One group for each meaning: an English name, then ISO 639 codes and other names.
_NAMES = """
source src input original question front, target tgt trg output translation answer back,
afrikaans af afr, albanian sq sqi, amharic am amh, arabic ar ara العربية, armenian hy hye,
azerbaijani az aze, basque eu eus, belarusian be bel, bengali bn ben, bosnian bs bos,
bulgarian bg bul, burmese my mya, cantonese yue, catalan ca cat català,
chinese zh zho chi cmn cn mandarin 中文 汉语 漢語, croatian hr hrv, czech cs ces čeština,
danish da dan dansk, dutch nl nld nederlands, esperanto eo epo, estonian et est,
english en eng anglais englisch inglés inglese 英文 英语 英語, finnish fi fin suomi,
french fr fra fre français francais französisch francés 法语, galician gl glg, georgian ka kat,
german de deu ger deutsch allemand alemán, greek el ell, gujarati gu guj, hausa ha hau,
hebrew he heb, hindi hi hin, hungarian hu hun magyar, icelandic is isl, igbo ig ibo,
indonesian ind, irish ga gle, italian it ita italiano italien, japanese ja jpn jp 日本語,
kannada kn kan, kazakh kk kaz, khmer km khm, korean ko kor 한국어, latin la lat, latvian lv lav,
lithuanian lt lit, macedonian mk mkd, malay ms msa, malayalam ml mal, marathi mr mar,
mongolian mn mon, nepali ne nep, norwegian no nb nor nob norsk, persian fa fas pes farsi,
polish pl pol polski, portuguese pt por português, punjabi pa pan, romanian ro ron română,
russian ru rus русский, serbian sr srp, sinhala si sin, slovak sk slk, slovenian sl slv,
somali so som, spanish es spa español espagnol spanisch, swahili sw swa, swedish sv swe svenska,
tagalog tl tgl filipino, tamil ta tam, telugu te tel, thai th tha, turkish tr tur türkçe,
ukrainian uk ukr українська, urdu ur urd, uzbek uz uzb, vietnamese vi vie, welsh cy cym,
xhosa xh xho, yoruba yo yor, zulu zu zul
"""
_MEANING = {name: group.split()[0] for group in _NAMES.split(",") for name in group.split()}
_FILLER = {"text", "sentence", "sentences", "word", "words", "phrase", "phrases"}
_WORDS = {"no", "hi", "he", "it", "so", "my", "be", "is", "am", "cat", "pan"}  # When capitalised.
_MOST_TITLE_ROWS = 2  # With several cells. More than that is data, whatever follows.


@dataclass(frozen=True)
class Layout:
    indices: tuple[int, int] = (0, 1)
    header: Row | None = None

    @property
    def names(self) -> list[str]:
        cells = self.header[1] if self.header else []
        return [clean(cells[i]) if i < len(cells) else f"column {i + 1}" for i in self.indices]


def find_layout(head: Sequence[Row], columns: str | None) -> Layout:
    """Read the layout off a table's first rows. `columns` is two names, or two numbers from 1."""
    wanted = [clean(name).casefold() for name in columns.split(",")] if columns else []
    if columns is not None and (len(set(wanted)) != 2 or len(wanted) != 2 or "0" in wanted):
        raise UserError(f"--columns {columns!r}: give two names, or two numbers from 1, as in 2,3")
    if wanted and not all(name.isdecimal() for name in wanted):
        for row in head:
            cells = [clean(cell).casefold() for cell in row[1]]
            if set(wanted) <= set(cells):
                return Layout((cells.index(wanted[0]), cells.index(wanted[1])), row)
        raise UserError(f"no header names the --columns {columns!r}")

    header = find_header(head)
    if wanted:
        return Layout((int(wanted[0]) - 1, int(wanted[1]) - 1), header)
    if header:
        return Layout(_sentence_columns(header[1]), header)
    wide = [cells for _, cells in head if len(_filled(cells)) > 2]
    if 2 * len(wide) > len(head) and any(
        all(cells[index].strip().isdecimal() for cells in wide[1:] or wide) for index in (0, 1)
    ):
        raise UserError("a column holds numbers: name the two with sentences, as in --columns 2,3")
    return Layout()


def find_header(head: Sequence[Row]) -> Row | None:
    """The row that names two languages, or a source and a target."""
    rows = [row for row in head if len(_filled(row[1])) > 1]
    for above, row in enumerate(rows[: _MOST_TITLE_ROWS + 1]):
        # Below a row that may be data, `it` and `de` are words rather than codes.
        names = [cell for cell in row[1] if not above or len(cell.strip()) > 3]
        if len({_meaning(cell) for cell in names} - {None}) > 1:
            return row
    return None


def _sentence_columns(cells: list[str]) -> tuple[int, int]:
    known = {index: meaning for index, cell in enumerate(cells) if (meaning := _meaning(cell))}
    if sorted(known.values()) == ["source", "target"]:
        first, second = sorted(known, key=known.__getitem__)
    elif len(known) == 2:
        first, second = known
    else:
        names = ", ".join(clean(cells[index]) for index in known)
        raise UserError(f"the columns {names} could all hold sentences: choose two with --columns")
    return first, second


def _meaning(cell: str) -> str | None:
    """The meaning of `French`, `fr_CA` or `English sentence`; None for `No.` or a sentence."""
    name = re.sub(
        r"^([a-z]{2,3})[-_](?:[a-z]{2}|han[st])$| \(\w+\)$", r"\1", clean(cell).casefold()
    )
    words = [word for word in re.split("[ _/]", name) if word not in _FILLER]
    if len(words) != 1 or (len(words[0]) < 4 and cell.strip().istitle() and words[0] in _WORDS):
        return None
    return _MEANING.get(words[0])


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]
