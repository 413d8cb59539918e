import io
import os
import sys

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # The tests run side by side.

from helpers import TINY, number_pairs, write_pairs  # noqa: E402

import d2l_nmt as d2l  # noqa: E402
from d2l_nmt.cli.main import main  # noqa: E402

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command line in this process: gives the exit status, stdout and stderr."""

    def run(*args, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        try:
            status = main([str(arg) for arg in args])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refused(cli):
    """Run a command that must fail with a last line of explanation, and give that line."""

    def run(*args, **kwargs):
        status, _, err = cli(*args, **kwargs)
        assert status != 0
        assert err.splitlines()[-1].startswith("error: ")
        return err.splitlines()[-1]

    return run


@pytest.fixture(scope="session")
def numbers(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("data") / "numbers.txt", number_pairs(400))


@pytest.fixture(scope="session")
def model(tmp_path_factory, numbers):
    """The directory of a small model that translates French number words."""
    out = tmp_path_factory.mktemp("model")
    d2l.train_translator(numbers, out, **TINY | {"epochs": 16, "lr": 0.01})
    return out


@pytest.fixture(scope="session")
def translator(model):
    return d2l.Translator.load(model)
