"""Changes a folder's files so that neither a kill nor a full disk loses anything.

New files are first written in full under a hidden folder. A list of renames, saved in one step, then commits them:
files in the way go to earlier/N, and the new ones take their places. Whoever finds that list next finishes it.
"""

import filecmp
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

from filelock import FileLock

from evalkit.errors import InputError, first_few
from evalkit.text import printable

_PENDING = ".evalkit-pending"
_LOCK = ".evalkit-lock"
_EARLIER = "earlier"
_MOVES = "moves.json"
log = logging.getLogger(__name__)


class Staging:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names: list[str] = []

    def path(self, name: str | PurePosixPath) -> Path:
        """Where to write the file that will be `folder/name`."""
        self.names.append(str(name))
        path = self.staged(str(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def staged(self, name: str) -> Path:
        return self.folder / _PENDING / "new" / name

    def commit(self, keep: Sequence[str] = (), discard: Sequence[str] = (), inputs: Collection[str] = ()) -> None:
        """Move `keep` aside, drop `discard`, and bring in the new files, each in order.

        Anything else that is in their way is moved aside too, unless it has the same bytes.
        """
        obstacles = [found for name in self.names if (found := self._obstacle(name)) and found not in discard]
        keep = [name for name in dict.fromkeys([*keep, *obstacles]) if self._holds(name)]
        for path in (Path(each) for each in inputs if os.path.isfile(each)):  # noqa: PTH113 (false on any error)
            if any(path.resolve().is_relative_to((self.folder / name).resolve()) for name in keep):
                raise InputError(
                    f"{path} is an input, and writing to {self.folder} would move it. Choose another --out."
                )
        aside = self._vacant()
        moves = [(name, f"{aside}/{name}") for name in keep]
        moves += [(name, f"{_PENDING}/old/{name}") for name in discard]
        moves += [(f"{_PENDING}/new/{name}", name) for name in self.names]
        draft = self.folder / _PENDING / "draft.json"
        draft.write_text(json.dumps(moves), encoding="utf-8")
        for path in (*map(self.staged, self.names), draft):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        draft.rename(draft.with_name(_MOVES))
        _finish(self.folder)
        if keep:
            tops = first_few(dict.fromkeys(PurePosixPath(name).parts[0] for name in keep))
            log.warning("%s", printable(f"moved earlier, different files to {self.folder / aside}: {tops}."))

    def _holds(self, name: str) -> bool:
        return not self._blocked(name) and os.path.lexists(inside(self.folder, name))

    def _blocked(self, name: str) -> str | None:
        """A file or link where the path needs a folder. A link might lead to another disk, where no rename reaches."""
        for parent in reversed(PurePosixPath(name).parents[:-1]):
            if (self.folder / parent).is_symlink() or (self.folder / parent).is_file():
                return str(parent)
        return None

    def _obstacle(self, name: str) -> str | None:
        if parent := self._blocked(name):
            return parent
        path = self.folder / name
        same = path.is_file() and filecmp.cmp(path, self.staged(name), shallow=False)
        return name if os.path.lexists(path) and not same else None

    def _vacant(self) -> str:
        parent = _EARLIER
        while self._blocked(f"{parent}/1"):
            parent += "_"
        taken = [int(path.name) for path in (self.folder / parent).glob("*") if path.name.isdecimal()]
        return f"{parent}/{max(taken, default=0) + 1}"


@contextmanager
def one_writer(folder: Path) -> Iterator[None]:
    """Its holder may take it again, and so make several commits with no other writer's between them."""
    check_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.resolve() / _LOCK, is_singleton=True):
        yield


@contextmanager
def staging(folder: Path) -> Iterator[Staging]:
    """Leaving without a commit changes nothing."""
    with one_writer(folder):
        _finish(folder)
        (folder / _PENDING).mkdir()
        try:
            yield Staging(folder)
        finally:
            if not interrupted(folder):
                shutil.rmtree(folder / _PENDING, ignore_errors=True)


def check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{folder}: cannot write there, since {nearest} is not a folder. Choose another --out.")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
        with suppress(FileNotFoundError):
            folder.stat()  # raises for a name that is too long
    except OSError as error:
        raise InputError(f"{folder}: cannot write there: {error.strerror}. Choose another --out.") from None


def interrupted(folder: Path) -> bool:
    return (folder / _PENDING / _MOVES).exists()


def inside(folder: Path, name: str) -> Path:
    """A path that a folder's own files name. The folder may come from anyone, so it must not lead out."""
    if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
        raise InputError(f"{folder}: its list of files names {name!r}, which is outside it.")
    return folder / name


def _finish(folder: Path) -> None:
    """Safe to repeat from any point: no rename ever replaces a file."""
    if interrupted(folder):
        for old, new in json.loads((folder / _PENDING / _MOVES).read_bytes()):
            source, target = inside(folder, old), inside(folder, new)
            if os.path.lexists(source) and not os.path.lexists(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                source.rename(target)
                _prune(source.parent, folder)
        (folder / _PENDING / _MOVES).unlink()
    if (folder / _PENDING).exists():
        shutil.rmtree(folder / _PENDING)


def _prune(parent: Path, folder: Path) -> None:
    """Remove the folders that a move has left empty."""
    while parent != folder and not parent.is_symlink() and not any(parent.iterdir()):
        parent.rmdir()
        parent = parent.parent
