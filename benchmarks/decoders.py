"""No attention, location attention and the book's, with and without full teacher forcing."""

import tempfile

import d2l_nmt as d2l

DECODERS = {"plain": "no attention", "location": "location", "book": "the book's"}
RECIPE = {"preset": "tutorial", "optimizer": "adam", "lr": 0.004, "batch_size": 64}
RECIPE |= {"decay": True, "clip": 5, "epochs": 10}


def main() -> None:
    # Split once. The six runs see the same training pairs, and never the held-out ones.
    train, held_out = d2l.prepare(d2l.download("tatoeba"), "tutorial", hold_out=0.1)
    print("| Attention | Teacher forcing | Training loss | Held-out BLEU |\n|---|---|---|---|")
    for decoder, name in DECODERS.items():
        for ratio in (1.0, 0.5):
            with tempfile.TemporaryDirectory() as out:
                translator = d2l.train_translator(
                    train, out, reverse=False, decoder=decoder, teacher_forcing=ratio, **RECIPE
                )
            loss, bleu = (
                translator.history[-1]["loss"],
                translator.evaluate(held_out, beam=1)["bleu"],
            )
            print(f"| {name} | {ratio} | {loss:.2f} | {bleu:.1f} |", flush=True)


if __name__ == "__main__":
    main()
