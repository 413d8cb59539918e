"""Nothing is lost: the model directory under kills, full disks and damage."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from helpers import COMMAND, TINY, contents, flags, number_pairs, write_pairs

import d2l_nmt as d2l
from d2l_nmt import storage
from d2l_nmt.model.build import get_weights
from d2l_nmt.training.learner import Learner

RUN = TINY | {"epochs": 2, "num_layers": 2, "save_every": 0}


def outcome(directory):
    translator = d2l.Translator.load(directory)
    scores = [(record["loss"], record.get("valid_bleu")) for record in translator.history]
    assert len((directory / "history.jsonl").read_text().splitlines()) == len(scores)
    return get_weights(translator.model), scores


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, numbers):
    out = tmp_path_factory.mktemp("unbroken")
    d2l.train_translator(numbers, out, **RUN)
    return outcome(out)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_resuming_is_exact(
    cli, tmp_path, numbers, unbroken, monkeypatch, number
):
    update = Learner.update

    def interrupted(self, *batch):
        if self.steps == 14:
            signal.raise_signal(number)
        return update(self, *batch)

    command = "train", "--data", numbers, "--out", tmp_path
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "update", interrupted)
        status, _, err = cli(*command, *flags(RUN | {"save_every": 60}))
    assert status == 128 + number and "--resume" in err.splitlines()[-1]
    assert len(d2l.Translator.load(tmp_path).translate(["un"])) == 1
    assert "from step 20" in cli(*command, "--resume")[2]
    np.testing.assert_equal(outcome(tmp_path), unbroken)


def test_a_run_stopped_again_before_its_first_update_loses_nothing(
    tmp_path, numbers, unbroken, monkeypatch
):
    update = Learner.update

    def fail_at_step_8(self, *batch):
        if self.steps == 8:
            raise MemoryError
        return update(self, *batch)

    for _ in range(2):
        with monkeypatch.context() as patch, pytest.raises(MemoryError):
            patch.setattr(Learner, "update", fail_at_step_8)
            d2l.train_translator(numbers, tmp_path, resume=True, **RUN)
    d2l.train_translator(numbers, tmp_path, resume=True, **RUN)
    np.testing.assert_equal(outcome(tmp_path), unbroken)


def test_kill_9_loses_nothing(cli, tmp_path, numbers, unbroken):
    arguments = ["train", "--data", numbers, "--out", tmp_path, "--resume", *flags(RUN)]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("epoch 1"))
        process.kill()
    assert cli(*arguments)[0] == 0
    np.testing.assert_equal(outcome(tmp_path), unbroken)


@pytest.mark.parametrize("failing_call", [14, 18, 21, 23])
def test_a_full_disk_keeps_the_last_checkpoint(
    tmp_path, numbers, unbroken, monkeypatch, failing_call
):
    calls = itertools.count()

    def fsync(_):
        if next(calls) == failing_call:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(d2l.UserError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        d2l.train_translator(numbers, tmp_path, **RUN)
    d2l.Translator.load(tmp_path)
    d2l.train_translator(numbers, tmp_path, resume=True, **RUN)
    np.testing.assert_equal(outcome(tmp_path), unbroken)
    assert len(contents(tmp_path)) == 6


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "moved")


def test_a_model_is_changed_only_when_asked(cli, refused, copy, numbers, tmp_path, translator):
    before, command = contents(copy), ("train", "--out", copy, "--data")
    other = write_pairs(tmp_path / "other.txt", number_pairs(400, seed=5))
    assert "--overwrite" in refused(*command, numbers)
    assert "different data" in refused(*command, other, "--resume")
    assert "--lr" in refused(*command, numbers, "--resume", "--lr", 0.5)
    assert "cannot read" in refused(*command, tmp_path / "absent", "--overwrite")
    with storage.ModelDirectory(copy).locked():
        assert "another run" in refused(*command, numbers, "--resume")
    with pytest.raises(d2l.UserError, match="overwrite"):
        translator.save(copy)
    assert cli(*command, numbers, "--resume")[0] == 0
    assert contents(copy) == before

    (copy / "notes.txt").write_text("mine")
    assert cli(*command, other, "--overwrite", "--steps=1", *flags(TINY))[0] == 0
    assert len(d2l.Translator.load(copy).history) == 1 and (copy / "notes.txt").exists()


@pytest.mark.parametrize("pattern", ["model.json", "weights-*", "source-*", "target-*"])
@pytest.mark.parametrize("damage", ["flip", "truncate", "delete"])
def test_damage_is_named(refused, copy, pattern, damage):
    (path,) = copy.glob(pattern)
    content = bytearray(path.read_bytes())
    content[content.index(b"0", len(content) // 2) if pattern == "model.json" else 99] ^= 1
    path.write_bytes(content if damage == "flip" else content[:50])
    if damage == "delete":
        path.unlink()
    assert path.name in refused("translate", copy, "un")


def test_a_newer_format_is_named(refused, copy):
    manifest = json.loads((copy / "model.json").read_text())
    (copy / "model.json").write_text(json.dumps(manifest | {"format": storage.FORMAT + 1}))
    assert "newer release" in refused("translate", copy, "un")


def test_pickled_weights_are_never_loaded(refused, copy, translator):
    manifest, files = translator.contents({"encoder.embedding.weight": np.array([{}], object)})
    storage.ModelDirectory(copy).save(manifest, files)
    assert "allow_pickle" in refused("translate", copy, "un")
