"""Load arrays from `.npy` and `.npz` files, with size limits and without unpickling."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from robotally.core.errors import InputError
from robotally.readers.parsing.json_documents import RESTORE_REMEDY

MAX_ARRAY_BYTES = 2**27
MAX_ARRAY_COUNT = 1000  # in one archive

_DECODE_ERRORS = (
    ValueError, TypeError, SyntaxError, EOFError, OSError, RuntimeError, OverflowError,
    tokenize.TokenError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip


class StoredArray(NamedTuple):
    """An array's header. Its data is read only by `load_values`."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    open_stream: Callable[[], IO[bytes]]

    def load_values(self) -> NDArray[Any]:
        """Read the data. Raises an `InputError` for an array of objects, which is a pickle."""
        if self.dtype.hasobject:
            raise build_pickle_error(self.path)
        if math.prod(self.shape) * max(self.dtype.itemsize, 1) > MAX_ARRAY_BYTES:
            cause = f"An array exceeds the limit of {MAX_ARRAY_BYTES >> 20} MB."
            raise InputError(cause, "Save only the outcomes.", self.path, code="file_too_large")
        with self.open_stream() as stream:
            return npy_format.read_array(stream, allow_pickle=False)


def build_pickle_error(path: Path) -> InputError:
    """Return the error for a file that is, or contains, a pickle."""
    return InputError(
        "The data is a pickle, which is never loaded, because loading it can execute code.",
        "Save the results as CSV, as JSON, or as NumPy arrays of numbers.",
        path,
        code="pickle_refused",
    )


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """Yield the arrays in `path` by name. That of a `.npy` file is the file's stem."""
    try:
        with path.open("rb") as file:
            magic = file.read(2)
        if magic[:1] == b"\x80" or path.suffix.lower() in (".pkl", ".pickle"):
            raise build_pickle_error(path)
        if magic != b"PK":
            yield {path.stem: _read_header(path, lambda: path.open("rb"))}
            return
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            if len(names) > MAX_ARRAY_COUNT:
                cause = f"The archive has more than {MAX_ARRAY_COUNT:,} arrays."
                raise InputError(cause, "Save only the outcomes.", path, code="file_too_large")
            yield {name[:-4]: _read_header(path, partial(archive.open, name)) for name in names}
    except InputError:
        raise
    except _DECODE_ERRORS as error:
        cause = f"The NumPy file is truncated or malformed ({error})."
        raise InputError(cause, RESTORE_REMEDY, path, code="invalid_array_file") from error


def _read_header(path: Path, open_stream: Callable[[], IO[bytes]]) -> StoredArray:
    with open_stream() as stream:
        if npy_format.read_magic(stream) == (1, 0):
            shape, _, dtype = npy_format.read_array_header_1_0(stream)
        else:
            shape, _, dtype = npy_format.read_array_header_2_0(stream)
    return StoredArray(path, shape, dtype, open_stream)
