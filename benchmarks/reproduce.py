"""The book's experiment over ten seeds, beside what the book's own listing gives."""

import contextlib
import io
import statistics

import d2l_nmt as d2l
from d2l_nmt.cli.demo import EXAMPLES
from d2l_nmt.data.book import SMALL_CORPUS

SEEDS = range(10)
# Ten seeds of the listing on the book's file, with its dropout made to take effect.
LISTING = {
    "loss at epoch 10": "0.48 to 0.72",
    "loss at epoch 50": "0.02 to 0.18",
    "BLEU of `ils regardent .`": "1.000 in all ten",
    "BLEU of `ils sont canadiens .`": "0.658 in all ten",
    "pairs exact, of 20": "16 to 20",
}


def experiment(path: str, seed: int) -> list[float]:
    *vocabs, dataset = d2l.read_data(7, path)
    blocks = (
        d2l.Encoder(len(vocabs[0]), 64, 64, 2, 0.5),
        d2l.Decoder(len(vocabs[1]), 64, 64, 2, 10, 0.5),
    )
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        losses = d2l.train(*blocks, dataset, 0.01, 2, 50, seed=seed)

    def translate(source: str) -> list[str]:
        return d2l.translate(*blocks, source, 7, *vocabs)

    scores = [d2l.bleu(translate(source), label.split(), k=2) for source, label in EXAMPLES.items()]
    exact = sum(translate(source) == label.split() for source, label in d2l.read_pairs(path))
    return [losses[9], losses[49], *scores, exact]


def main() -> None:
    try:
        (path,) = d2l.download("book")
    except d2l.UserError as error:
        print(f"{error}\nUsing this project's 20 pairs, so the figures will differ a little.\n")
        path = SMALL_CORPUS
    results = zip(*(experiment(str(path), seed) for seed in SEEDS), strict=True)
    print("| Seeds 0 to 9 | Median | Range | The listing |\n|---|---|---|---|")
    for (name, listing), values in zip(LISTING.items(), results, strict=True):
        spread = f"{min(values):.3g} to {max(values):.3g}"
        if name.startswith("BLEU"):
            spread = f"{max(values):.3f} in {values.count(max(values))} of {len(values)}"
        print(f"| {name} | {statistics.median(values):.3g} | {spread} | {listing} |")


if __name__ == "__main__":
    main()
