"""The `d2l-nmt` command."""

import gc
import importlib
import io
import os
import signal
import sys
import time
from collections.abc import Sequence

from d2l_nmt.cli.arguments import parse
from d2l_nmt.messages import Interrupted, UserError, note


def main(argv: Sequence[str] | None = None) -> int:
    started = time.monotonic()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    gc.set_threshold(100_000)  # Importing MXNet and reading a corpus make many objects, all kept.
    try:
        args = parse(argv)
        args.started = started
        status = importlib.import_module(f"d2l_nmt.cli.{args.command}").run(args)
        sys.stdout.flush()
        return status or 0
    except UserError as error:
        note(f"error: {error}")
    except MemoryError:
        note("error: out of memory")
    except BrokenPipeError:  # As in `… | head`. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        note(f"error: {error.filename or 'output'}: {error.strerror or error}")
    except Interrupted as stop:
        note(str(stop))
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 1
