"""JoeyNMT, in an environment of its own."""

import json
import re
import sys
from datetime import datetime
from pathlib import Path

from benchmarks.measure import run


class Peer:
    def __init__(self, work: Path, reference: Path) -> None:
        self.folder = (work / "peer").resolve()
        self.config = reference / "peers/joeynmt.yaml"
        self.python = self.folder / "venv/bin/python"
        self.cwd = self.folder / "run"
        self.cwd.mkdir(parents=True, exist_ok=True)
        if not (self.folder / "shared").exists():  # Where its configuration looks for the data.
            (self.folder / "shared").symlink_to(reference)
        if not (self.folder / "installed").exists():
            run(sys.executable, "-m", "venv", self.folder / "venv")
            for packages in (["torch==2.13.0"], ["joeynmt==2.3.0", "importlib_metadata"]):
                run(self.python, "-m", "pip", "install", *packages)
            (self.folder / "installed").touch()

    def train(self) -> None:
        started = datetime.now()
        result = run(
            self.python, "-m", "joeynmt", "train", self.config, "--skip-test", cwd=self.cwd
        )
        log = (self.cwd / "joeynmt-model/train.log").read_text()
        history = [
            {
                "seconds": (datetime.fromisoformat(at) - started).total_seconds(),
                "valid_bleu": float(bleu),
            }
            for at, bleu in re.findall(
                r"(?m)^(\S+ [\d:]+),.*Evaluation result.*bleu: +([\d.]+)", log
            )
        ]
        outcome = {"history": history, "peak_mib": result.peak_mib}
        (self.folder / "training.json").write_text(json.dumps(outcome))

    def training(self) -> dict:
        return json.loads((self.folder / "training.json").read_text())

    def translate_command(self) -> list:
        return [self.python, "-m", "joeynmt", "translate", self.config]
