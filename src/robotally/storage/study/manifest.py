"""The manifest of a run directory: the settings with which its episodes were recorded.

It prevents a resumed study from mixing two experiments under one label.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from robotally.core.errors import InputError
from robotally.core.files import open_atomic_output
from robotally.core.options import format_option_name
from robotally.core.text import format_list
from robotally.core.versions import check_format_version
from robotally.storage.study.schema import STUDY_VERSION, Study
from robotally_client.recording.log_format import EpisodeIdentity, create_corruption_error

MANIFEST_NAME = ".study.json"
_LOCK_NAME = ".study.lock"
_MUTABLE_POLICY_KEYS = ("server", "api_key_env", "timeout_s")  # may change between runs


class _Manifest(msgspec.Struct):
    version: int
    tables: dict[str, Any] = {}  # by "environment" or `format_table_name`


def format_table_name(kind: str, name: object) -> str:
    """Return the manifest's key of a policy, task or condition, as in "condition 'lag'"."""
    return f"{kind} {name!r}"


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Create and exclusively lock `directory`, which must be new, empty or a run directory."""
    import filelock

    if directory.exists() and not (directory / MANIFEST_NAME).exists() and not _is_empty(directory):
        raise InputError(
            "This path exists and is not a study's run directory.",
            f"Set {format_option_name('output')} to a new directory.",
            directory,
            code="not_a_run_directory",
        )
    lock = filelock.FileLock(directory / _LOCK_NAME, timeout=0)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        cause = "Another run has locked this directory."
        remedy = "Wait for it to finish."
        raise InputError(cause, remedy, directory, code="run_directory_locked") from error
    except OSError as error:
        cause = f"Cannot write to this directory: {error.strerror}."
        remedy = f"Set {format_option_name('output')} to a writable directory."
        raise InputError(cause, remedy, directory, code="unwritable_output") from error
    try:
        yield
    finally:
        lock.release()


def read_manifest(directory: Path) -> dict[str, Any]:
    """Return the tables of the manifest in `directory`, or none if it has no manifest."""
    file = directory / MANIFEST_NAME
    if not file.exists():
        return {}
    try:
        manifest = msgspec.json.decode(file.read_bytes(), type=_Manifest)
    except msgspec.DecodeError as error:
        raise create_corruption_error(file, str(error)) from error
    check_format_version("study manifest", manifest.version, STUDY_VERSION, file)
    return manifest.tables


def update_manifest(
    directory: Path,
    study: Study,
    finished_episodes: Iterable[EpisodeIdentity],
    task_labels: Mapping[str, str],
) -> None:
    """Write the tables of `study` to the manifest in `directory`.

    Args:
        finished_episodes: The episodes in `directory`. The tables that they used cannot change.
        task_labels: The recorded label of each task of `study`.

    Raises:
        InputError: `study` changes a table that has episodes.
    """
    tables = _encode_tables(study)
    used_names = _list_used_tables(finished_episodes, task_labels)
    frozen = {name: table for name, table in read_manifest(directory).items() if name in used_names}
    if changed := [name for name, table in frozen.items() if tables.get(name, table) != table]:
        raise InputError(
            f"This directory has episodes with different settings for {format_list(changed)}.",
            "Revert the change, rename what changed, or set "
            f"{format_option_name('output')} to a new directory.",
            directory,
            code="study_changed",
            values={"tables": changed},
        )
    with open_atomic_output(directory / MANIFEST_NAME) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(_Manifest(STUDY_VERSION, frozen | tables)))


def _list_used_tables(
    episodes: Iterable[EpisodeIdentity], task_labels: Mapping[str, str]
) -> set[str]:
    task_by_label = {label: name for name, label in task_labels.items()}
    return {
        name
        for policy, _, task, condition, _ in episodes
        for name in (
            "environment",
            format_table_name("policy", policy),
            format_table_name("task", task_by_label.get(str(task), task)),
            format_table_name("condition", condition),
        )
    }


def _is_empty(directory: Path) -> bool:
    return directory.is_dir() and all(path.name.startswith(".") for path in directory.iterdir())


def _encode_tables(study: Study) -> dict[str, Any]:
    """Return the tables of `study` as they compare after a round trip through JSON."""
    tables: dict[str, Any] = {"environment": study.environment}
    for name, policy in study.policies.items():
        tables[format_table_name("policy", name)] = {
            key: value
            for key, value in msgspec.to_builtins(policy).items()
            if key not in _MUTABLE_POLICY_KEYS
        }
    tables |= {format_table_name("task", name): task for name, task in study.tasks.items()}
    tables |= {format_table_name("condition", name): c for name, c in study.conditions.items()}
    return msgspec.json.decode(msgspec.json.encode(tables), type=dict[str, Any])
