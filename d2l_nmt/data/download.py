"""The three public corpora, fetched once and checked."""

import os
import tempfile
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path

from d2l_nmt.messages import UserError, is_watched, note

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "IProgress")  # In a notebook; a bar of text will do.
    import pooch

_GITHUB = "https://raw.githubusercontent.com"
_BOOK = f"{_GITHUB}/d2l-ai/d2l-zh/13177e16f335fef0b47317f98e2705c2f69a3440/data"
_MULTI30K = f"{_GITHUB}/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok"
_MULTI30K_SHA256 = {
    "train.en": "08925f8e0572bcd5a006702fc5fe20e2d77c6917d4eebd576fc20de6693c2119",
    "train.fr": "8fa41bb718412bcb7c5dfa58603842810a01543eae86a51279f9886b901266e1",
    "val.en": "46573ce391ae227f1c72f873392436a20ef18e0a6d518098cfbd70b77c8572ec",
    "val.fr": "b303e301aa21fe7822a846b2b3fb2d5a1121ec807cd5b1d006fb7b2b5507168a",
    "test2016.en": "5b7f32627cf99eced828311b955dae9800bb52bc8b91cf8b6526829e605b29d2",
    "test2016.fr": "1463bd5960f9bfe098ec3cd752d3df0c49c84dc646fb518964a29232658cd836",
}


@dataclass(frozen=True)
class Remote:
    name: str
    url: str
    sha256: str
    member: str | None = None  # The file's path inside the archive, if `url` is one.


def _multi30k(name: str, sha256: str) -> Remote:
    original = name.replace("test2016", "test_2016_flickr").replace(".", ".lc.norm.tok.")
    return Remote(name, f"{_MULTI30K}/{original}", sha256)


CORPORA = {
    "book": [
        Remote(
            "fr-en-small.txt",
            f"{_BOOK}/fr-en-small.txt",
            "2fbdf9bbb0dc1f31adb0af10a49c2aa9799de565e1d4bd71257a856d4dc9dbfc",
        )
    ],
    "tatoeba": [
        Remote(
            "eng-fra.txt",
            "https://download.pytorch.org/tutorial/data.zip",
            "6b0f3decdb78600485b58efb541f5a2ab69ba888742ac04180e013084e40de7c",
            member="data/eng-fra.txt",
        )
    ],
    "multi30k": [_multi30k(*item) for item in _MULTI30K_SHA256.items()],
}


def download(corpus: str) -> list[Path]:
    """The corpus's files in `D2L_NMT_DATA`, or in the user's cache. Fetches those not there."""
    if corpus not in CORPORA:
        raise UserError(f"no corpus {corpus!r}: choose from {', '.join(CORPORA)}")
    folder = Path(os.environ.get("D2L_NMT_DATA") or pooch.os_cache("d2l_nmt")).expanduser() / corpus
    for remote in CORPORA[corpus]:
        path = folder / remote.name
        if not path.exists():
            _fetch(remote, path)
        elif pooch.file_hash(str(path)) != remote.sha256:  # Perhaps the user's own: leave it be.
            note(f"{path} differs from the published file; delete it to fetch that again")
    return [folder / remote.name for remote in CORPORA[corpus]]


def _fetch(remote: Remote, path: Path) -> None:
    note(f"fetching {remote.url}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            fetched = Path(scratch, "download")
            pooch.HTTPDownloader(progressbar=is_watched(), timeout=30)(
                remote.url, str(fetched), None
            )
            if remote.member:
                with zipfile.ZipFile(fetched) as archive:
                    fetched = Path(archive.extract(remote.member, scratch))
            if pooch.file_hash(str(fetched)) != remote.sha256:
                raise ValueError("its checksum is wrong")
            fetched.replace(path)
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        cause = str(error) if len(str(error)) < 120 else type(error).__name__
        part = f"take {remote.member} from it, " if remote.member else ""
        raise UserError(
            f"cannot download {remote.name} ({cause}). "
            f"By hand: get {remote.url}, {part}and save it as {path}"
        ) from None
