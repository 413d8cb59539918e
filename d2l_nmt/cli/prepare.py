"""Show what will be learned."""

import sys
from argparse import Namespace

from d2l_nmt.cli.arguments import settings_given
from d2l_nmt.config import Settings
from d2l_nmt.data.prepare import describe_vocabularies, learn_tokenizers, split_corpus
from d2l_nmt.messages import note


def run(args: Namespace) -> None:
    settings = Settings.of(args.preset or "corpus", **settings_given(args))
    corpus = split_corpus(args.data, settings, args.columns, args.encoding, bool(args.part))
    note(corpus.describe())
    if settings.tokenizer != "subword":  # Words are quick to count.
        note(describe_vocabularies(learn_tokenizers(corpus.train, settings), settings))
    pairs = corpus.held_out if args.part == "held-out" else corpus.train
    sys.stdout.writelines(f"{source}\t{target}\n" for source, target in pairs)
