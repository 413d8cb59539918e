"""A model directory: files named by their checksums, and one manifest that lists them.

A save writes its files beside the old ones and then replaces the manifest, which is atomic.
Whenever a process dies, the manifest on disk therefore names a whole, consistent set.
"""

import contextlib
import fcntl
import hashlib
import io
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from d2l_nmt.messages import UserError

FORMAT = 1
MANIFEST, HISTORY = "model.json", "history.jsonl"
_OUR_FILE = re.compile(r"(source|target|weights|state)-[0-9a-f]{12}\.(json|spm|npz)(\.part)?")


class ModelDirectory:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def has_model(self) -> bool:
        return (self.path / MANIFEST).exists()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers out. The system releases the lock however the process ends."""
        with contextlib.ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                lock = stack.enter_context(open(self.path / ".lock", "a"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(f"another run is using {self.path}") from None
            except OSError as error:
                raise UserError(
                    f"cannot use {self.path} as a directory: {error.strerror}"
                ) from None
            yield

    def manifest(self) -> dict[str, Any]:
        if not self.has_model():
            raise UserError(f"{self.path} is not a model directory: it has no {MANIFEST}")
        with self.intact(MANIFEST):
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            if manifest["format"] > FORMAT:
                raise UserError(
                    f"{self.path} has format {manifest['format']}, from a newer release than "
                    f"this one (format {FORMAT}): upgrade d2l_nmt"
                )
            if manifest.pop("sha256") != _checksum_of(manifest):
                raise ValueError("wrong checksum")
        return manifest

    def load(self, *roles: str) -> tuple[dict[str, Any], dict[str, bytes]]:
        """The manifest and the named files, checked."""
        manifest = self.manifest()
        files = {}
        for role in roles:
            with self.intact(role):
                entry = manifest["files"][role]
                if not _OUR_FILE.fullmatch(entry["name"]):
                    raise ValueError("not a file of the model")
            try:
                with self.intact(entry["name"]):
                    files[role] = (self.path / entry["name"]).read_bytes()
                    if hashlib.sha256(files[role]).hexdigest() != entry["sha256"]:
                        raise ValueError("wrong checksum")
            except UserError:
                if self.manifest() == manifest:
                    raise
                return self.load(*roles)  # A run in progress has just saved.
        return manifest, files

    def save(self, manifest: dict[str, Any], files: Mapping[str, bytes]) -> None:
        """`files` maps names such as `weights.npz` to their contents. Hold the lock."""
        entries = {}
        history = "".join(json.dumps(record) + "\n" for record in manifest["history"])
        try:
            for name, content in files.items():
                role, suffix = name.split(".")
                checksum = hashlib.sha256(content).hexdigest()
                entries[role] = {"name": f"{role}-{checksum[:12]}.{suffix}", "sha256": checksum}
                self._write(entries[role]["name"], content)
            self._write(HISTORY, history.encode())
            manifest = {"format": FORMAT, **manifest, "files": entries}
            manifest["sha256"] = _checksum_of(manifest)
            self._write(MANIFEST, json.dumps(manifest, indent=1).encode())
        except OSError as error:
            kept = "; the last checkpoint is intact" if self.has_model() else ""
            raise UserError(f"cannot save to {self.path}: {error.strerror}{kept}") from None
        current = {entry["name"] for entry in entries.values()}
        for path in self.path.iterdir():
            if _OUR_FILE.fullmatch(path.name) and path.name not in current:
                path.unlink()

    @contextlib.contextmanager
    def intact(self, part: str) -> Iterator[None]:
        """Report whatever goes wrong in reading `part` as damage to the directory."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            raise UserError(f"{self.path} is damaged: {part}: {cause}") from None

    def _write(self, name: str, content: bytes) -> None:
        partial = self.path / f"{name}.part"
        try:
            with open(partial, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.path / name)
        finally:
            partial.unlink(missing_ok=True)
        directory = os.open(self.path, os.O_RDONLY)
        try:
            os.fsync(directory)  # The renames must also reach the disk in order.
        finally:
            os.close(directory)


def pack(arrays: Mapping[str, np.ndarray]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack(content: bytes) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(content), allow_pickle=False))


def _checksum_of(manifest: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
