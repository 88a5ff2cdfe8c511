"""Files that are not text, known by their first bytes: arrays and workbooks are read, and the others named."""

import math
import mmap
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit import limits
from evalkit.errors import InputError, first_few, import_extra
from evalkit.kernels.files import read_spans
from evalkit.tables.meaning import Meaning

type NamedArrays = dict[str, NDArray[Any]]

NPY, NPZ, MAT, HDF5 = "a NumPy array", "a NumPy archive", "a MATLAB file", "an HDF5 file"
WORKBOOK, GZIP, UTF16 = "a workbook", "a gzip file", "UTF-16 text"
_ZIP, _PICKLE = "a ZIP archive", "a Python pickle, which is never loaded since it can run code"
_LARGE_BYTES = 16_000_000
_ZIP_HEADER = struct.Struct("<26xHH")  # before each member: it ends in the lengths of the name and the extra field
_SIGNATURES = {
    rb"\x93NUMPY": NPY,
    rb"MATLAB 5\.0": MAT,
    rb"\x89HDF|MATLAB 7\.3": HDF5,
    rb"\xd0\xcf\x11\xe0": WORKBOOK,
    rb"\x1f\x8b": GZIP,
    rb"\xff\xfe|\xfe\xff": UTF16,
    rb"PK\x03\x04|PK\x05\x06": _ZIP,
    rb"\x80[\x02-\x05]": _PICKLE,
    rb"PAR1": "a Parquet file",
    rb"ARROW1": "an Arrow file",
    rb"SQLite format": "an SQLite database",
    rb"%PDF": "a PDF document",
    rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": "a compressed file",
    rb"RIFF|fLaC|OggS|NIST_1A|ID3[\x02-\x04]": "an audio file",
    rb"(?s:.{8})\{\"": "a safetensors file",
    rb"\S+ \0B": "a Kaldi archive",
}
_ZIP_MEMBERS = {r"\.npy$": NPZ, r"^xl/|^content\.xml$": WORKBOOK, r"data\.pkl$": f"a PyTorch file: {_PICKLE}"}


def format_of(path: Path) -> str | None:
    """What a file's signature says. A pipe is not looked into, since that would use up its bytes."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            head = file.read(256)
    except OSError:  # its reader will say why
        return None
    found = next((name for signature, name in _SIGNATURES.items() if re.match(signature, head)), None)
    if found == _ZIP:
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            members = "\n".join(archive.namelist())
            members = members or ".npy"  # as NumPy saves no arrays
            return next((name for part, name in _ZIP_MEMBERS.items() if re.search(part, members, re.MULTILINE)), _ZIP)
    return found


def read_arrays(path: Path) -> NamedArrays | None:
    """Every array of a .npy, .npz, .mat or HDF5 file, by name. None for any other file."""
    if (read := _ARRAY_READERS.get(format_of(path) or "")) is None:
        return None
    with array_errors(path):
        return read(path)


@contextmanager
def array_errors(path: Path) -> Iterator[None]:
    damage = (ValueError, TypeError, EOFError, OSError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error)
    try:
        yield
    except damage as error:
        if "pickle" in str(error) or "objects" in str(error):
            raise InputError(
                f"{path}: only plain NumPy arrays are read, since loading Python objects can run code. "
                "Save numbers as floats, and ids as np.array(ids, dtype=str)."
            ) from None
        raise InputError(f"{path}: damaged or cut short ({error}). Write it again.") from None


def _npy(path: Path) -> NamedArrays:
    return {"": np.load(path, mmap_mode="r", allow_pickle=False)}  # mapped, so it cannot claim more than it holds


def _npz(path: Path) -> NamedArrays:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        members = zip(archive.files, archive.zip.infolist(), strict=True)
        mapped = {name: _mapped(path, archive.zip, member) for name, member in members}
        return {name: np.asarray(archive[name]) if array is None else array for name, array in mapped.items()}


def _mapped(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any] | None:
    """A large matrix of floats that is not compressed stays in its file."""
    if member.compress_type != zipfile.ZIP_STORED or member.file_size < _LARGE_BYTES:
        return None
    with archive.open(member) as data:
        if np.lib.format.read_magic(data) != (1, 0):
            return None
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(data)
        start = data.tell()
        if dtype.kind != "f" or by_column or start + math.prod(shape) * dtype.itemsize != member.file_size:
            return None
        while data.read(1 << 20):  # for its checksum
            pass
    with path.open("rb") as file:
        file.seek(member.header_offset)
        start += _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size)))
    return np.memmap(path, dtype, "r", member.header_offset + start, shape)


def take_rows(array: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """array[rows]. From a whole array that is mapped, they are read, so that its pages do not pile up in memory."""
    if not (isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) and array.flags.c_contiguous):
        return np.asarray(array[rows])
    size = array.nbytes // len(array)
    path = str(array.filename)
    rows = rows.astype(np.int64)
    firsts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)  # rows that follow each other take one read
    sizes = size * np.diff(firsts, append=len(rows))
    data, counts = read_spans([path] * len(firsts), array.offset + size * rows[firsts], sizes)
    if (counts < sizes).any():
        raise InputError(f"{path}: it has changed during the run, or cannot be read. Run again.")
    return data.view(array.dtype).reshape(len(rows), *array.shape[1:])


def _mat(path: Path) -> NamedArrays:
    from scipy.io import loadmat, matlab

    try:
        variables = loadmat(path, squeeze_me=True)
    except (matlab.MatReadError, IndexError) as error:
        raise ValueError(error) from None
    return {name: np.atleast_1d(value) for name, value in variables.items() if not name.startswith("__")}


def _hdf5(path: Path) -> NamedArrays:
    h5py = import_extra("h5py", "hdf5", f"Reading {path}")
    with h5py.File(path, "r") as file:
        members: dict[str, Any] = {}
        file.visititems(members.__setitem__)
        datasets = {name: member for name, member in members.items() if isinstance(member, h5py.Dataset)}
        if (size := sum(dataset.nbytes for dataset in datasets.values())) > limits.HDF5_BYTES:
            raise InputError(f"{path}: it claims {size:,} bytes; the limit is {limits.HDF5_BYTES:,}.")
        return {name: np.asarray(dataset[()]) for name, dataset in datasets.items()}


_ARRAY_READERS: dict[str, Callable[[Path], NamedArrays]] = {NPY: _npy, NPZ: _npz, MAT: _mat, HDF5: _hdf5}


def sheet_text(path: Path, meaning: Meaning) -> str:
    """A workbook's sheet as lines with tabs, each at its row's number."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    except CalamineError as error:
        raise InputError(f"{path}: a workbook that is damaged or locked ({error}). Save it again.") from None
    filled = [name for name, sheet in sheets.items() if sheet.start]
    if meaning.sheet is not None:
        filled = [name for number, name in enumerate(sheets, 1) if str(meaning.sheet) in (name, str(number))]
    if len(filled) != 1:
        choice = meaning.option("sheet", '"NAME"')
        raise InputError(f"{path}: say which of its sheets to read ({first_few(sheets, 20)}), with {choice}.")
    sheet = sheets[filled[0]]
    above = "\n" * (sheet.start or [0])[0]
    return above + "\n".join("\t".join(map(_cell_text, row)) for row in sheet.to_python())


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    text = re.sub(r"[\t\r\n]", " ", str(value))
    return '"' + text.replace('"', '""') + '"' if '"' in text else text
