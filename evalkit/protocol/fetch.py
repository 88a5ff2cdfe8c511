"""Downloading free corpora. The protocol NAME.toml declares its archives in downloads/NAME.toml beside it."""

import logging
import os
import shutil
import tarfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import platformdirs
from pydantic import Field

from evalkit.components.registry import installed
from evalkit.errors import InputError
from evalkit.options import Options, read_toml

type DownloadProgress = Callable[[str, int, int], None]
"""Takes an archive's name, its bytes so far, and its size (0 if unknown)."""


class Archive(Options):
    url: str = Field(pattern=r"^https?://")
    """A tar file, compressed or not."""
    sha256: str = Field(pattern=r"^[0-9a-fA-F]{64}$")
    """Its checksum."""

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


class Download(Options):
    terms: str = ""
    """Who made the corpus, and its licence."""
    archives: tuple[Archive, ...] = Field(min_length=1)
    """All are unpacked into one folder."""


class _DownloadsFile(Options):
    corpora: dict[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], Download]


def fetched_folder(corpus_name: str) -> Path:
    """Where `evalkit fetch` puts a corpus. It is outside the cache, which may be pruned, and may not exist yet."""
    return Path(os.environ.get("EVALKIT_DATA") or platformdirs.user_data_dir("evalkit")).absolute() / corpus_name


def declared_downloads(protocol: str | Path) -> dict[str, Download]:
    """By corpus."""
    path = installed().find_file("protocol", protocol)
    declaration = path.parent / "downloads" / path.name
    if not declaration.is_file():
        raise InputError(f"{path.stem} has nothing to download. Give `run` your own copy with --data CORPUS=DIR.")
    return _DownloadsFile.parse(read_toml(declaration), str(declaration)).corpora


def fetch(corpus_name: str, download: Download, progress: DownloadProgress) -> bool:
    """False if the corpus is there already. Its folder appears only when whole; archives wait for a second try."""
    from filelock import FileLock

    folder = fetched_folder(corpus_name)
    work = folder.with_name(f".{corpus_name}.partial")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(work.with_suffix(".lock")):
        if folder.is_dir() and any(folder.iterdir()):
            return False
        if folder.is_file() or folder.is_symlink():
            raise InputError(f"{folder} is in the way. Move it, or set EVALKIT_DATA to another folder.")
        files = [_download(archive, work, progress) for archive in download.archives]
        shutil.rmtree(work / "unpacked", ignore_errors=True)
        for archive, file in zip(download.archives, files, strict=True):
            _unpack(file, work / "unpacked", archive.url)
        (work / "unpacked").replace(folder)
        shutil.rmtree(work)
    return True


@dataclass
class _Counter:
    """The progress bar that pooch drives."""

    name: str
    progress: DownloadProgress
    total: int = 0
    done: int = 0

    def update(self, count: int) -> None:
        self.done += count
        self.progress(self.name, min(self.done, self.total or self.done), self.total)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass


def _download(archive: Archive, folder: Path, progress: DownloadProgress) -> Path:
    import pooch
    import requests  # pooch's transport, whose errors it lets through

    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(progressbar=_Counter(archive.name, progress), chunk_size=1 << 18)
    again = "Run the command again: finished archives are kept."
    try:
        return Path(pooch.retrieve(archive.url, archive.sha256, archive.sha256, folder, downloader=downloader))
    except requests.RequestException as error:
        raise InputError(f"{archive.url}: the download failed ({error}). {again}") from None
    except ValueError:
        raise InputError(f"{archive.url}: what arrived has the wrong checksum, and was deleted. {again}") from None


def _unpack(file: Path, folder: Path, url: str) -> None:
    folder.mkdir(exist_ok=True)
    try:
        with tarfile.open(file) as archive:
            archive.extractall(folder, filter="data")
    except tarfile.FilterError as error:
        raise InputError(f"{url}: it is not safe to unpack: {error}.") from None
    except tarfile.TarError, EOFError, zlib.error:
        raise InputError(f"{url}: not a tar archive, or a damaged one.") from None
