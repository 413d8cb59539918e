"""Our speed against JoeyNMT, PyTorch and the book's listing, as ratios.

All stages take about an hour and a half on two CPUs, which must be otherwise idle. Name stages
to run only those: the later ones use the models that the first two left in runs/bench.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import d2l_nmt as d2l
from benchmarks.measure import D2L_NMT, WORK, alternate, row, run
from benchmarks.peer import Peer
from d2l_nmt.data.prepare import learn_tokenizers

MODEL = WORK.resolve() / "model"
TARGET_BLEU = 55.8
SENTENCE = "a man in a blue shirt is riding a bicycle down the street ."
ARTICLES_ARCHITECTURE = [
    *("--tokenizer=word", "--vocab-size=6000", "--decoder=book", "--no-bidirectional"),
    *("--embed-size=256", "--num-layers=2", "--attention-size=256", "--drop-prob=0.3"),
    *("--clip=0", "--label-smoothing=0", "--no-average", "--hold-out=0"),
]


def multi30k(split: str) -> list[Path]:
    return [path.resolve() for path in d2l.download("multi30k") if path.stem == split]


def history(directory: Path) -> list[dict]:
    return [json.loads(line) for line in (directory / "history.jsonl").read_text().splitlines()]


def train_ours(args: argparse.Namespace) -> None:
    data = "--data", *multi30k("train"), "--valid", *multi30k("val"), "--bleu-tokenize=none"
    result = run(*D2L_NMT, "train", *data, "--out", MODEL, "--overwrite", "--minutes", args.minutes)
    (WORK / "peak_mib").write_text(str(result.peak_mib))
    row(f"Training with `--minutes {args.minutes:g}`, whole process", f"{result.seconds:.0f} s")


def train_peer(args: argparse.Namespace) -> None:
    Peer(WORK, args.reference).train()


def learning(args: argparse.Namespace) -> None:
    def time_to_target(records: list[dict]) -> tuple[float, str]:
        best = max(record["valid_bleu"] for record in records)
        seconds = next(r["seconds"] for r in records if r["valid_bleu"] >= min(best, TARGET_BLEU))
        return seconds, f"{seconds:.0f} s" + (f" to its best, {best:.1f}" * (best < TARGET_BLEU))

    peer = Peer(WORK, args.reference).training()
    (ours, our_text), (theirs, their_text) = map(time_to_target, (history(MODEL), peer["history"]))
    row(f"Time to validation BLEU {TARGET_BLEU}", our_text, f"JoeyNMT {their_text}", theirs / ours)
    ours, theirs = float((WORK / "peak_mib").read_text()), peer["peak_mib"]
    row("Peak memory in training", f"{ours:.0f} MiB", f"JoeyNMT {theirs:.0f} MiB", theirs / ours)


def quality(args: argparse.Namespace) -> None:
    scores = run(*D2L_NMT, "evaluate", MODEL, "--data", *multi30k("test2016"), "--json").stdout
    row("test2016 BLEU, beam 5", f"{json.loads(scores)['bleu']:.2f}")


def decoding(args: argparse.Namespace) -> None:
    peer = Peer(WORK, args.reference)
    commands = [*D2L_NMT, "translate", MODEL], peer.translate_command()
    ours, theirs = alternate(*commands, rounds=2, stdin=multi30k("val")[0], cwd=peer.cwd)
    row(
        "1,014 sentences, beam 5, whole process",
        f"{ours:.1f} s",
        f"JoeyNMT {theirs:.1f} s",
        theirs / ours,
    )

    bare = [sys.executable, "-c", "import numpy; numpy.bool = bool; import mxnet"]
    ours, theirs = alternate([*D2L_NMT, "translate", MODEL, SENTENCE], bare, rounds=5)
    row(
        "One sentence, whole process",
        f"{ours:.2f} s",
        f"`import mxnet` {theirs:.2f} s",
        theirs / ours,
    )

    translator, times = d2l.Translator.load(MODEL), []
    for source, _ in d2l.read_pairs(multi30k("val"))[:200]:
        started = time.perf_counter()
        translator.translate([source], beam=1)
        times.append(time.perf_counter() - started)
    row("One sentence, loaded, greedy: median of 200", f"{1000 * statistics.median(times):.1f} ms")


def demo(args: argparse.Namespace) -> None:
    listing = [sys.executable, args.reference / "tools/article.py", "textbook"]
    ours, theirs = alternate([*D2L_NMT, "demo"], listing, rounds=3)
    row("`demo`, whole process", f"{ours:.1f} s", f"the listing {theirs:.1f} s", theirs / ours)


def throughput(args: argparse.Namespace) -> None:
    out = "--out", WORK / "scratch", "--overwrite", "--epoch-size=4800", "--epochs=2"
    run(*D2L_NMT, "train", "--data", *multi30k("train"), *out, *ARTICLES_ARCHITECTURE)
    ours = history(WORK / "scratch")[-1]["tokens_per_second"]  # The first epoch builds the graphs.
    listing = run(sys.executable, args.reference / "tools/article.py", "throughput").stdout
    theirs = float(listing.split()[0])
    row(
        "Tokens/s, the book's model at width 256",
        f"{ours:,.0f}",
        f"the listing {theirs:.0f}",
        ours / theirs,
    )


def tutorial(args: argparse.Namespace) -> None:
    data = d2l.download("tatoeba")
    out = "--out", WORK / "scratch", "--overwrite", "--epoch-size=300", "--epochs=2"
    run(*D2L_NMT, "train", "--preset=tutorial", "--data", *data, *out)
    first, second = history(WORK / "scratch")
    ours = 1000 * (second["seconds"] - first["seconds"]) / 300
    pairs = d2l.prepare(data, "tutorial")[0][::33]
    (WORK / "lengths").write_text(
        json.dumps([[len(s.split()) + 1 for s in pair] for pair in pairs])
    )
    script = Path(__file__).with_name("pytorch_tutorial.py")
    theirs = float(run(Peer(WORK, args.reference).python, script, stdin=WORK / "lengths").stdout)
    row(
        "A step of the tutorial's recipe",
        f"{ours:.1f} ms",
        f"PyTorch {theirs:.1f} ms",
        theirs / ours,
    )


def scale(args: argparse.Namespace) -> None:
    def report(name: str, *command: object, **options: object) -> None:
        result = run(*D2L_NMT, *command, **options)
        row(name, f"{result.seconds:.1f} s, {result.peak_mib:.0f} MiB")

    (tatoeba,), large, lines = d2l.download("tatoeba"), WORK / "large.txt", WORK / "lines.txt"
    large.write_bytes(tatoeba.read_bytes() * 10)
    report("`prepare`, 136,000 pairs", "prepare", "--data", tatoeba)
    out = "--out", WORK / "scratch", "--overwrite"
    report("`train --steps 1`, 1.36 million pairs", "train", "--data", large, *out, "--steps=1")
    sources = multi30k("train")[0].read_text().splitlines(keepends=True) * 4
    for count in (10_000, 100_000):
        lines.write_text("".join(sources[:count]))
        report(
            f"`translate --beam 1`, {count:,} lines", "translate", MODEL, "--beam=1", stdin=lines
        )
    report("`evaluate`, 1,014 pairs", "evaluate", MODEL, "--data", *multi30k("val"))
    report("`plot`, curves", "plot", MODEL, "--out", WORK / "curves.png")
    report("`plot`, heat map", "plot", MODEL, SENTENCE, "--out", WORK / "attention.png")


def library(args: argparse.Namespace) -> None:
    def report(name: str, function: Callable, *arguments: object, **options: object) -> Any:
        started = time.perf_counter()
        result = function(*arguments, **options)
        row(name, f"{time.perf_counter() - started:.3f} s")
        return result

    translator = report("`Translator.load`", d2l.Translator.load, MODEL)
    report("`Translator.save`", translator.save, WORK / "scratch", overwrite=True)
    report("`read_pairs`, 1,014 pairs", d2l.read_pairs, multi30k("val"))
    pairs = report("`read_pairs`, 29,000 pairs", d2l.read_pairs, multi30k("train"))
    report("Learning subwords, 29,000 pairs", learn_tokenizers, pairs, translator.settings)
    for count in (10, 1000):
        report(f"`evaluate`, greedy, {count:,} pairs", translator.evaluate, pairs[:count], beam=1)
    figure = d2l.plot_attention(*translator.attention(SENTENCE))
    report("Saving a heat map", figure.savefig, WORK / "attention.png")


STAGES = [train_ours, train_peer, learning, quality]
STAGES += [decoding, demo, throughput, tutorial, scale, library]


def main() -> None:
    stages = {stage.__name__: stage for stage in STAGES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=", ".join(stages))
    parser.add_argument("--minutes", type=float, default=30, help="our training budget")
    parser.add_argument(
        "--reference",
        type=lambda path: Path(path).resolve(),
        default="../shared",
        help="the folder with peers/joeynmt.yaml, tools/article.py and data/",
    )
    args = parser.parse_args()
    if unknown := set(args.stages) - stages.keys():
        parser.error(f"no stage {unknown.pop()}")
    if not args.reference.is_dir():
        parser.error(f"no folder {args.reference}: name it with --reference")
    os.environ.setdefault("D2L_NMT_DATA", str(args.reference / "data"))
    WORK.mkdir(parents=True, exist_ok=True)
    print("| Measure | d2l_nmt | Compared with | Our advantage |\n|---|---|---|---|")
    for name in args.stages or stages:
        stages[name](args)


if __name__ == "__main__":
    main()
