"""A whole training run: from a user's corpus to a model directory."""

import contextlib
import dataclasses
import functools
import time
from typing import Any

from d2l_nmt.backend import Context, choose_devices, reseed
from d2l_nmt.config import Settings
from d2l_nmt.data.batches import TrainingSet
from d2l_nmt.data.corpus import Data, File, Pair
from d2l_nmt.data.prepare import (
    describe_vocabularies,
    encode,
    fingerprint,
    learn_tokenizers,
    split_corpus,
)
from d2l_nmt.data.tokenizers import Tokenizer
from d2l_nmt.messages import Interrupted, UserError, note
from d2l_nmt.metrics import corpus_bleu
from d2l_nmt.model.build import (
    build_model,
    count_parameters,
    get_weights,
    initialize,
    load_model,
    set_weights,
)
from d2l_nmt.storage import ModelDirectory
from d2l_nmt.training import checkpoint, cluster
from d2l_nmt.training.checkpoint import Checkpoint
from d2l_nmt.training.learner import Learner
from d2l_nmt.training.loop import Loop
from d2l_nmt.training.monitor import EpochLog
from d2l_nmt.training.schedule import Progress
from d2l_nmt.translator import Translator


def train_translator(
    data: Data,
    out: File,
    *,
    valid: Data | None = None,
    preset: str | None = None,
    columns: str | None = None,
    encoding: str = "utf-8",
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    kvstore: str | None = None,
    timeout: float = 120,
    save_every: float = 60,
    started: float | None = None,
    **changes: Any,
) -> Translator:
    """Train on `data`, keep the model in the directory `out`, and return it.

    The arguments are those of `d2l-nmt train`; `changes` are `Settings` that differ from the
    preset's. `started` is the `time.monotonic()` that `minutes` count from, if not now.
    """
    started = started or time.monotonic()
    if resume and overwrite:
        raise UserError("give --resume or --overwrite, not both")
    if not save_every >= 0:
        raise UserError(f"--save-every must be a number of seconds, not {save_every}")
    directory, devices = ModelDirectory(out), choose_devices(device)

    with cluster.join(kvstore, timeout) as team, contextlib.ExitStack() as stack:
        leader, saved = team.rank == 0, None
        if leader:
            stack.enter_context(directory.locked())
            saved = _earlier_run(directory, resume, overwrite)
        own = (
            saved.settings(preset, changes) if saved else Settings.of(preset or "corpus", **changes)
        )
        settings = Settings(**team.from_leader(dataclasses.asdict(own)))
        training_set, valid_pairs, tokenizers, data_id = _read(
            data, valid, settings, columns, encoding, saved
        )
        if team.from_leader(data_id) != data_id:
            raise UserError("this worker's data differs from that of worker 0")

        learner = _new_learner(settings, tokenizers, training_set, devices, team)
        translator = Translator(learner.kept_model, tokenizers, settings)
        loop = Loop(learner, training_set, EpochLog(), history=translator.history, started=started)
        if saved:
            saved.restore(loop)
        if leader:
            loop.save = functools.partial(checkpoint.save, directory, translator, data_id)
            loop.save_every = save_every
        if leader and valid_pairs:
            loop.validate = functools.partial(_validate, translator, valid_pairs)
        if team.size > 1:
            _follow_leader(loop)
        _run(loop, directory)
        set_weights(translator.model, loop.kept_weights())
    return translator


def _earlier_run(directory: ModelDirectory, resume: bool, overwrite: bool) -> Checkpoint | None:
    if not directory.has_model() or overwrite:
        return None
    if not resume:
        raise UserError(
            f"{directory.path} already holds a model: add --resume to go on with it, "
            "--overwrite to replace it, or choose another --out"
        )
    return Checkpoint.read(directory)


def _read(
    data: Data,
    valid: Data | None,
    settings: Settings,
    columns: str | None,
    encoding: str,
    saved: Checkpoint | None,
) -> tuple[TrainingSet, list[Pair], list[Tokenizer], str]:
    corpus = split_corpus(data, settings, columns, encoding, hold_out=valid is None)
    given = None if valid is None else split_corpus(valid, settings, columns, encoding, False)
    valid_pairs = given.train if given else corpus.held_out
    data_id = fingerprint(corpus.train, valid_pairs)
    if saved:
        saved.require_data(data_id)
    tokenizers = saved.tokenizers(settings) if saved else learn_tokenizers(corpus.train, settings)
    training_set = encode(corpus, tokenizers, settings)

    note(corpus.describe(too_long=len(corpus.train) - len(training_set.rows)))
    if given:
        note("validating on " + given.describe())
    elif valid_pairs:
        note(f"  held out {len(valid_pairs):,} for validation, none with a source seen in training")
    elif settings.hold_out:
        note("  too few to hold any out: training on all, with no validation")
    note(describe_vocabularies(tokenizers, settings))
    return training_set, valid_pairs, tokenizers, data_id


def _new_learner(
    settings: Settings,
    tokenizers: list[Tokenizer],
    training_set: TrainingSet,
    devices: list[Context],
    team: cluster.Solo,
) -> Learner:
    in_size, out_size = map(len, tokenizers)
    # Plain SGD leaves a row with no gradient as it is, so it loses nothing by skipping it.
    sparse = settings.optimizer == "sgd" and not settings.clip and team.size * len(devices) == 1
    model = build_model(settings, in_size, out_size, sparse)
    reseed(settings.seed)
    initialize(model, settings.init, devices)
    if settings.decoder == "readout":
        model.decoder.expect(training_set.targets.counts(out_size))
    average = None
    if settings.average:
        average = load_model(settings, [in_size, out_size], get_weights(model), devices[0])
    return Learner(model, settings, devices, team, average)


def _validate(translator: Translator, pairs: list[Pair]) -> float:
    sources, references = (list(side) for side in zip(*pairs, strict=True))
    most = translator.settings.max_seq_len - 1  # Subwords can make a held-out source too long.
    found = translator.search([ids[:most] for ids in translator.source.encode(sources)], 1, beam=1)
    predictions = [best.text for (best,) in found]
    return corpus_bleu(predictions, references, translator.settings.bleu_tokenize)


def _follow_leader(loop: Loop) -> None:
    """Only the leader has the directory, so it hands out the state to start from."""
    learner = loop.learner
    loop.progress = Progress(**learner.team.from_leader(dataclasses.asdict(loop.progress)))
    learner.restore(learner.team.arrays_from_leader(learner.state()), loop.progress.step)
    if loop.save and not loop.progress.step:  # A worker may be lost before the first checkpoint.
        loop.save(loop)


def _run(loop: Loop, directory: ModelDirectory) -> None:
    if loop.progress.finished:
        note(f"{directory.path} has finished training already")
        return
    learner = loop.learner
    where = ", ".join(map(str, learner.devices))
    if learner.team.size > 1:
        where += f", worker {learner.team.rank} of {learner.team.size}"
    size = count_parameters(learner.model)
    note(f"training {size:,} parameters on {where}, from step {loop.progress.step:,}")
    try:
        loop.run()
    except Interrupted as stop:
        advice = f"{stop} and saved {directory.path}: to go on, repeat this with --resume"
        raise Interrupted(stop.signal_number, advice) from None
    if loop.save:
        best, epoch = loop.progress.best_bleu, loop.progress.best_epoch
        which = "" if best is None else f", from epoch {epoch} (validation BLEU {best:.1f})"
        note(f"saved the model in {directory.path}{which}")
