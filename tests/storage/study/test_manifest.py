import pytest
from support.diagnostics import raises_input_error

from robotally.storage.study.manifest import MANIFEST_NAME, lock_run_directory, read_manifest


def test_directory_with_other_files_is_rejected(tmp_path):
    (tmp_path / "report.html").write_text("user's file")
    with raises_input_error("not_a_run_directory"), lock_run_directory(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_lock_is_exclusive_until_released(tmp_path):
    directory = tmp_path / "runs"
    for _ in range(2):
        with lock_run_directory(directory), raises_input_error("run_directory_locked"):
            lock_run_directory(directory).__enter__()


def test_directory_that_cannot_be_created_is_rejected(tmp_path):
    (tmp_path / "file").touch()
    with raises_input_error("unwritable_output"), lock_run_directory(tmp_path / "file" / "runs"):
        pass


@pytest.mark.parametrize(
    ("text", "code"), [('{"version": 2}', "unsupported_version"), ('{"vers', "corrupt_file")]
)
def test_unreadable_manifest_is_rejected(tmp_path, text, code):
    (tmp_path / MANIFEST_NAME).write_text(text)
    with raises_input_error(code):
        read_manifest(tmp_path)
