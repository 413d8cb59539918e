"""The PyTorch tutorial's text pipeline, which suits English and French only."""

import re
import unicodedata

ENGLISH_PREFIXES = (
    *("i am ", "i m ", "he is", "he s ", "she is", "she s "),
    *("you are", "you re ", "we are", "we re ", "they are", "they re "),
)


def normalize(sentence: str) -> str:
    """Lower case with no accents, `.!?` as words, and a space for all that is not a letter.

    As in the tutorial, a space can remain at either end, and so make an empty word.
    """
    sentence = sentence.lower()
    if not sentence.isascii():
        decomposed = unicodedata.normalize("NFD", sentence)
        sentence = "".join(c for c in decomposed if unicodedata.category(c) != "Mn")
    return re.sub(r"[^a-zA-Z.!?]+", " ", re.sub(r"([.!?])", r" \1", sentence))


def has_letters(normalized: str) -> bool:
    return bool(normalized.strip(" .!?"))
