"""Fetch a corpus and say where it is."""

from argparse import Namespace

from d2l_nmt.data.download import download


def run(args: Namespace) -> None:
    print(*download(args.corpus), sep="\n")
