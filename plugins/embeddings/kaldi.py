"""Kaldi archives. kaldi-native-io runs a name that ends in '|' as a command, so it only gets `FILE:OFFSET`."""

import mmap
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from evalkit.audio import split_location
from evalkit.components import Array
from evalkit.errors import InputError, import_extra
from evalkit.tables import read_lines

from .arrays import opening

BINARY = b"\0B"
_HEAD_BYTES = 32
_KEY = re.compile(rb"\s*(\S{1,4096})[ \t]")
_TEXT_OBJECT = re.compile(rb"\s*\[[^\[\]]*\]")
_BLANK_TO_END = re.compile(rb"\s*\Z")

# By token: the layout of its sizes, and the bytes of each value and of each column's own header.
_OBJECTS = {
    b"FV": ("<xi", 4, 0),
    b"DV": ("<xi", 8, 0),
    b"FM": ("<xixi", 4, 0),
    b"DM": ("<xixi", 8, 0),
    b"CM": ("<8xii", 1, 8),
    b"CM2": ("<8xii", 2, 0),
    b"CM3": ("<8xii", 1, 0),
}


def read_object(path: Path, suffix: str) -> Array:
    """The vector or matrix at a suffix such as ':15[0:50]'. A text vector comes as a matrix of one row."""
    library = import_extra("kaldi_native_io", "kaldi", "Reading Kaldi archives")
    suffix = suffix or ":0"
    where, offset = f"{path}{suffix}", int(suffix[1:].partition("[")[0])
    head = opening(path, _HEAD_BYTES, offset)
    if head.startswith(BINARY):
        _binary_size(head, path.stat().st_size - offset, where)
    elif not head.lstrip().startswith(b"["):
        raise InputError(f"{where}: no Kaldi vector or matrix starts there. Is the .scp file that of this archive?")
    kind = library.FloatVector if head[2:4] in (b"FV", b"DV") else library.FloatMatrix
    try:
        found = kind.read(f"{path.absolute()}{suffix}")
    except (RuntimeError, UnicodeDecodeError) as error:
        cause = " ".join(str(error).rpartition("[E]")[2].split())[:200]
        raise InputError(f"{where}: damaged, or outside the matrix ({cause})") from None
    return found.numpy().copy()


def index_archive(path: Path) -> Iterator[tuple[str, str]]:
    """Each key with its suffix. The library's own scan stops at damage as if the archive ended there."""
    if not opening(path, 1):
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        offset = 0
        while not _BLANK_TO_END.match(data, offset):
            key = _KEY.match(data, offset)
            start = key.end() if key else offset
            if key and data[start : start + 2] == BINARY:
                offset = start + _binary_size(data[start : start + _HEAD_BYTES], len(data) - start, f"{path}:{start}")
            elif key and (text := _TEXT_OBJECT.match(data, start)):
                offset = text.end()
            else:
                raise InputError(f"{path}: not a Kaldi archive, or damaged or cut short at byte {offset:,}.")
            yield key[1].decode(errors="replace"), f":{start}"


def index_script(path: Path) -> Iterator[tuple[str, tuple[Path, str]]]:
    """Each key of a .scp file, with its archive and suffix."""
    lines = read_lines(path)
    archives: dict[str, Path] = {}
    for row, line in enumerate(lines.cells["text"]):
        key, *rest = line.split(maxsplit=1)
        if not rest or line.endswith("|"):
            raise InputError(f"{lines.at(row)}: write 'ID ARCHIVE:OFFSET'. A command is never run here.")
        name, suffix = split_location(rest[0])
        if name not in archives:
            archives[name] = _find(name, path, lines.at(row))
        yield key, (archives[name], suffix)


def _find(name: str, script: Path, where: str) -> Path:
    """A relative name starts beside the .scp file or, as Kaldi has it, in a recipe's folder above it."""
    relative = Path(name.replace("\\", "/"))
    for folder in script.absolute().parents:
        if (folder / relative).is_file():
            return folder / relative
    raise InputError(f"{where}: the archive {name} is not there, nor in a folder above. Correct the path.")


def _binary_size(head: bytes, available: int, where: str) -> int:
    """An object's bytes, checked here because the library sets aside whatever memory a header asks for."""
    token, _, rest = head[2:].partition(b" ")
    if token not in _OBJECTS or len(rest) < struct.calcsize(_OBJECTS[token][0]):
        raise InputError(f"{where}: not a Kaldi vector or matrix of floats, or cut short.")
    layout, value_bytes, column_bytes = _OBJECTS[token]
    rows, columns = (1, *struct.unpack_from(layout, rest))[-2:]
    size = len(head) - len(rest) + struct.calcsize(layout) + columns * (rows * value_bytes + column_bytes)
    if min(rows, columns) < 0 or size > available:
        raise InputError(f"{where}: damaged or cut short: it declares {rows:,} by {columns:,} values. Copy it again.")
    return size
