import errno
from dataclasses import replace

import numpy as np
import pytest
from support.diagnostics import find_diagnostic, raises_input_error
from support.recordings import record_mixed_episodes

from robotally import InputError, Recorder, read
from robotally.core.diagnostics import Diagnostic
from robotally.storage.store.writer import write_store


@pytest.fixture
def episodes(tmp_path):
    return read(record_mixed_episodes(tmp_path / "recording"))


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_only_empty_directory_or_existing_store_is_replaced(episodes, tmp_path):
    (store := tmp_path / "store").mkdir()
    write_store(episodes, store)
    write_store(read(episodes, where={"policy": "real"}), store)
    assert len(read(store)) == 1
    with raises_input_error("output_is_input"):
        write_store(read(store), store)
    with raises_input_error("directory_is_store"):
        Recorder(store)
    (store / "thesis.tex").write_text("user content")
    expected_files = read_all_files(tmp_path)
    for output, code in [
        (store, "output_not_empty"),
        (store / "thesis.tex", "output_is_file"),
        (tmp_path / "recording", "output_is_input"),
        (tmp_path, "output_is_input"),
    ]:
        with raises_input_error(code):
            write_store(episodes, output)
    with pytest.raises(InputError):
        write_store(episodes, tmp_path / "missing" / "store")
    assert read_all_files(tmp_path) == expected_files


@pytest.mark.parametrize(
    ("fault", "expected_type"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), InputError)],
)
def test_failed_write_keeps_existing_store(episodes, tmp_path, monkeypatch, fault, expected_type):
    write_store(read(episodes, where={"policy": "real"}), tmp_path / "store")

    def raise_fault(descriptor):
        raise fault

    monkeypatch.setattr("os.fsync", raise_fault)
    with pytest.raises(expected_type):
        write_store(episodes, tmp_path / "store")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["recording", "store"]
    assert len(read(tmp_path / "store")) == 1


def test_every_attribute_of_diagnostic_is_stored(episodes, tmp_path):
    values = {"count": np.int64(3), "path": tmp_path}
    warning = Diagnostic(
        "example", "Text.", severity="warning", values=values, file=tmp_path, row=4
    )
    write_store(replace(episodes, diagnostics=[warning]), tmp_path / "store")
    restored = find_diagnostic(read(tmp_path / "store"), "example")
    assert (restored, restored.file, restored.row) == (warning, str(tmp_path), 4)
    assert restored.values == {"count": 3, "path": str(tmp_path)}
