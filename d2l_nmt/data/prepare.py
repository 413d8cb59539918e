"""From clean pairs to what a model trains on: filter, hold out, tokenise."""

import hashlib
import zlib
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from d2l_nmt.config import Settings
from d2l_nmt.data import tutorial
from d2l_nmt.data.batches import Sequences, TrainingSet
from d2l_nmt.data.corpus import Data, Pair, Report, read_corpus
from d2l_nmt.data.tokenizers import TOKENIZERS, Tokenizer
from d2l_nmt.data.vocab import SPECIAL_TOKENS
from d2l_nmt.messages import excerpt, note

_FEWEST_TO_SPLIT, _MOST_HELD_OUT = 100, 1000
_LONGEST_SUBWORD = 16  # In characters: SentencePiece's limit.
_CHUNK = 20_000


@dataclass
class Prepared:
    train: list[Pair]
    held_out: list[Pair]
    report: Report

    def describe(self, too_long: int = 0) -> str:
        kept = len(self.train) + len(self.held_out) - too_long
        return self.report.describe(kept, self.train[len(self.train) // 2])


def prepare(
    data: Data,
    preset: str = "corpus",
    *,
    columns: str | None = None,
    encoding: str = "utf-8",
    **settings: Any,
) -> tuple[list[Pair], list[Pair]]:
    """The pairs that `train_translator` would train on, and those that it would hold out."""
    prepared = split_corpus(data, Settings.of(preset, **settings), columns, encoding)
    note(prepared.describe())
    return prepared.train, prepared.held_out


def split_corpus(
    data: Data, settings: Settings, columns: str | None, encoding: str, hold_out: bool = True
) -> Prepared:
    pairs, report = read_corpus(data, settings.reverse, columns, encoding)
    pairs = select(pairs, settings, report)
    held = _held_out_rows(pairs, settings.hold_out if hold_out else 0)
    train = [pair for row, pair in enumerate(pairs) if row not in held]
    return Prepared(train, [pairs[row] for row in sorted(held)], report)


def select(pairs: list[Pair], settings: Settings, report: Report) -> list[Pair]:
    """Apply the tutorial's pipeline if it is chosen, and drop what is plainly too long."""
    most_chars = (
        settings.max_seq_len * _LONGEST_SUBWORD if settings.tokenizer == "subword" else np.inf
    )
    kept = []
    for pair in pairs:
        source, target = pair
        reason = None
        if settings.tokenizer == "tutorial":
            source, target = tutorial.normalize(source), tutorial.normalize(target)
            if not (tutorial.has_letters(source) and tutorial.has_letters(target)):
                reason = "erased by --tokenizer tutorial, which keeps only the letters a to z"
            elif not target.startswith(tutorial.ENGLISH_PREFIXES):
                reason = (
                    "whose target does not begin like 'i am' or 'you are', as --tokenizer tutorial "
                    "demands (it reads English first; --no-reverse reads it second)"
                )
        words = max(source.count(" "), target.count(" ")) + 1
        if not reason and (words >= settings.max_seq_len or max(map(len, pair)) > most_chars):
            reason = _too_long(settings)
        if reason:
            report.drop(reason, excerpt(pair[0]))
        else:
            kept.append((source, target))
    report.require(len(kept))
    return kept


def learn_tokenizers(pairs: list[Pair], settings: Settings) -> list[Tokenizer]:
    kind = TOKENIZERS[settings.tokenizer]
    return [kind.learn([pair[side] for pair in pairs], settings.vocab_size) for side in (0, 1)]


def describe_vocabularies(tokenizers: list[Tokenizer], settings: Settings) -> str:
    unit = "subwords" if settings.tokenizer == "subword" else "words"
    source, target = (len(tokenizer) - len(SPECIAL_TOKENS) for tokenizer in tokenizers)
    return f"  vocabularies: {source:,} and {target:,} {unit}, besides the special tokens"


def encode(prepared: Prepared, tokenizers: list[Tokenizer], settings: Settings) -> TrainingSet:
    pairs = prepared.train
    sources, targets = (
        Sequences(
            tokenizer.encode([pair[side] for pair in pairs[start : start + _CHUNK]])
            for start in range(0, len(pairs), _CHUNK)
        )
        for side, tokenizer in enumerate(tokenizers)
    )
    fits = np.maximum(sources.lengths, targets.lengths) <= settings.max_seq_len
    for row in np.flatnonzero(~fits):
        prepared.report.drop(_too_long(settings), excerpt(pairs[row][0]))
    prepared.report.require(int(fits.sum()))
    return TrainingSet(sources, targets, np.flatnonzero(fits))


def fingerprint(*corpora: list[Pair]) -> str:
    digest = hashlib.sha256()
    for pairs in corpora:
        for source, target in pairs:
            digest.update(f"{source}\t{target}\n".encode())
        digest.update(b"\n")
    return digest.hexdigest()


def _too_long(settings: Settings) -> str:
    return f"too long for --max-seq-len {settings.max_seq_len}"


def _held_out_rows(pairs: list[Pair], share: float) -> set[int]:
    """Choose sources by their hash, so that all of a sentence's translations go together.

    Case and final punctuation do not make a sentence new. The seed plays no part: runs that
    are to be compared get the same split.
    """
    room = min(_MOST_HELD_OUT, round(share * len(pairs)))
    if not room or len(pairs) < _FEWEST_TO_SPLIT:
        return set()
    keys = [zlib.crc32(source.casefold().rstrip(" .!?。！？").encode()) for source, _ in pairs]
    chosen = set()
    for key, count in sorted(Counter(keys).items()):
        if count <= room:
            chosen.add(key)
            room -= count
    return {row for row, key in enumerate(keys) if key in chosen}
