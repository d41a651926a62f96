"""Read many small HDF5 arrays through h5py's low-level API, which is five times as fast."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from robotally.core.errors import InputError, import_extra
from robotally.core.parallel.processes import map_in_processes
from robotally.episodes.batch import Floats
from robotally.readers.parsing.json_documents import RESTORE_REMEDY

SECONDS_PER_ARRAY = 6e-5  # the estimated time to open and read a small array
_MAX_VALUE_COUNT = 200_000_000  # per array; a small file can declare any shape


class Hdf5File:
    """An open HDF5 file. Every `name` and `group` is a path from the root group."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._h5py = import_extra("h5py", "hdf5")
        self.id = self._h5py.h5f.open(os.fsencode(path), self._h5py.h5f.ACC_RDONLY)

    def list_children(self, group: str) -> list[str]:
        """Return the names of the direct members of `group`."""
        names: list[bytes] = []
        self.id.links.iterate(names.append, obj_name=group.encode())
        return [name.decode() for name in names]

    def list_descendants(self, group: str) -> list[str]:
        """Return the paths, relative to `group`, of all members below it."""
        names: list[bytes] = []
        self.id.links.visit(names.append, obj_name=group.encode())
        return [name.decode() for name in names]

    def is_group(self, name: str) -> bool:
        """Return whether `name` exists and is a group."""
        h5o, key = self._h5py.h5o, name.encode()
        return self.id.links.exists(key) and bool(h5o.get_info(self.id, key).type == h5o.TYPE_GROUP)

    def read_attribute(self, group: str, name: str) -> Any:
        """Return the scalar attribute `name` of `group`, or None if it is absent."""
        h5a, key, group_key = self._h5py.h5a, name.encode(), group.encode()
        if not h5a.exists(self.id, key, obj_name=group_key):
            return None
        attribute = h5a.open(self.id, key, obj_name=group_key)
        buffer = np.empty(self._validate_shape(attribute, name), attribute.dtype)
        attribute.read(buffer)
        value = buffer.item()
        return value.decode() if isinstance(value, bytes) else value

    def read_widths(self, group: str) -> dict[str, int | None]:
        """Return the width of each numeric 2-D array below `group`, and None for each 1-D one."""
        members = {
            name: self._h5py.h5o.open(self.id, f"{group}/{name}".encode())
            for name in self.list_descendants(group)
        }
        return {
            name: member.shape[1] if member.rank == 2 else None
            for name, member in members.items()
            if isinstance(member, self._h5py.h5d.DatasetID)
            and member.rank in (1, 2)
            and member.dtype.kind in "biuf"
        }

    def count_rows(self, name: str) -> int:
        """Return the length of the first axis of the array `name`."""
        return int(self._open_dataset(name).shape[0])

    def read_strings(self, name: str) -> list[str]:
        """Return the 1-D string array `name`."""
        dataset = self._open_dataset(name)
        is_empty = self._validate_shape(dataset, name)[0] == 0
        return [] if is_empty else list(self._h5py.Dataset(dataset).asstr()[:])

    def read_array(self, name: str) -> Floats:
        """Return the numeric array `name` as float64."""
        dataset = self._open_dataset(name)
        values = np.empty(self._validate_shape(dataset, name))
        dataspace = self._h5py.h5s.ALL
        dataset.read(dataspace, dataspace, values, self._h5py.h5t.NATIVE_DOUBLE)
        return values

    def _validate_shape(self, dataset: Any, name: str) -> tuple[int, ...]:
        shape: tuple[int, ...] = dataset.shape
        if math.prod(shape) > _MAX_VALUE_COUNT:
            raise InputError(
                f"{name} exceeds the limit of {_MAX_VALUE_COUNT:,} values.",
                file=self.path,
                code="array_too_large",
                values={"array": name, "max_value_count": _MAX_VALUE_COUNT},
            )
        return shape

    def _open_dataset(self, name: str) -> Any:
        try:
            return self._h5py.h5d.open(self.id, name.encode())
        except KeyError:
            cause, values = f"The array {name} is missing or corrupt.", {"array": name}
            raise InputError(
                cause, RESTORE_REMEDY, self.path, code="missing_array", values=values
            ) from None


@contextmanager
def open_hdf5(path: Path) -> Iterator[Hdf5File]:
    """Open `path` for reading, and convert h5py's errors in the block to `InputError`."""
    try:
        file = Hdf5File(path)
        try:
            yield file
        finally:
            file.id.close()
    except InputError:
        raise
    except BlockingIOError:
        cause = "Another process has the file open for writing."
        raise InputError(cause, "Wait until it exits.", path, code="file_locked") from None
    except (OSError, LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = f"The HDF5 file is truncated or corrupt ({error})."
        raise InputError(cause, RESTORE_REMEDY, path, code="corrupt_file") from None


def read_arrays(path: Path, names: Sequence[str]) -> list[Floats]:
    """Return the small arrays `names` of the file `path`, using several processes for many."""
    chunks = map_in_processes(partial(_read_chunk, path), names, [SECONDS_PER_ARRAY] * len(names))
    return [array for _, arrays in chunks for array in arrays]


def _read_chunk(path: Path, names: Sequence[str]) -> list[Floats]:
    with open_hdf5(path) as file:
        return [file.read_array(name) for name in names]
