import random
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
COMMAND = [sys.executable, "-m", "d2l_nmt"]
TINY = {"embed_size": 32, "num_hiddens": 32, "attention_size": 16, "batch_size": 32}
FRENCH = ["zéro", "un", "deux", "trois", "quatre", "cinq", "six", "sept"]
ENGLISH = ["zero", "one", "two", "three", "four", "five", "six", "seven"]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the reference material")


def flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def number_pairs(count, seed=0):
    chance = random.Random(seed)
    rows = [chance.choices(range(8), k=chance.randint(2, 5)) for _ in range(count)]
    return [tuple(" ".join(side[i] for i in row) for side in (FRENCH, ENGLISH)) for row in rows]


def write_pairs(path, pairs):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), "utf-8")
    return path


def padded_ids(lengths, width, vocab_size, seed):
    """Random sentences of the given lengths, each followed by EOS and padding."""
    ids = np.random.default_rng(seed).integers(4, vocab_size, (len(lengths), width))
    for row, length in zip(ids, lengths, strict=True):
        row[length], row[length + 1 :] = 3, 1
    return ids


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}
