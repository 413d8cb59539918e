"""The book's special tokens and word vocabulary."""

from collections.abc import Iterable, Mapping
from typing import Any

UNK, PAD, BOS, EOS = SPECIAL_TOKENS = "<unk>", "<pad>", "<bos>", "<eos>"
UNK_ID, PAD_ID, BOS_ID, EOS_ID = range(len(SPECIAL_TOKENS))


class Vocabulary:
    """Ids for the special tokens, then for words by falling count, ties alphabetical."""

    def __init__(self, counts: Mapping[str, int], max_size: int | None = None) -> None:
        words = sorted(counts.keys() - SPECIAL_TOKENS, key=lambda word: (-counts[word], word))
        self.idx_to_token = [*SPECIAL_TOKENS, *words][:max_size]
        self.token_to_idx = {token: index for index, token in enumerate(self.idx_to_token)}
        self.counts = {word: counts[word] for word in self.idx_to_token[len(SPECIAL_TOKENS) :]}

    def __len__(self) -> int:
        return len(self.idx_to_token)

    def to_indices(self, tokens: str | Iterable[str]) -> Any:
        """The id of a token, or the ids of several."""
        if isinstance(tokens, str):
            return self.token_to_idx.get(tokens, UNK_ID)
        return [self.token_to_idx.get(token, UNK_ID) for token in tokens]


def words_of(sentence: str) -> list[str]:
    """Split at spaces. A literal `<eos>` in the text is an unknown word, not an instruction."""
    return [UNK if word in SPECIAL_TOKENS else word for word in sentence.split(" ")]
