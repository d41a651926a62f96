"""Stores and logs of every version open. The released code wrote the version 1 samples."""

import shutil

import numpy as np
import pytest
from support.diagnostics import find_diagnostic, raises_input_error
from support.recordings import STORED_DIRECTORY
from support.studies import assert_same_episodes, collect_trajectories

from robotally import convert, read
from robotally.episodes.fields import RATE_SOURCE_OPTION
from robotally.storage.store.episode_log import INTERRUPTED
from robotally.storage.store.schema import STORE_VERSION
from robotally_client.recording.log_format import LOG_MAGIC, LOG_VERSION, STORE_MANIFEST_NAME

LOGS_V1 = STORED_DIRECTORY / "store-v1" / "recorded"
STORES = [
    STORED_DIRECTORY / f"store-v{version}" / "converted" for version in range(1, STORE_VERSION + 1)
]
# Converted from a sheet, with the options rate, where and success_means.
STORE_V1_WITH_OPTIONS = STORED_DIRECTORY / "store-v1-options"


def test_log_version_1_opens():
    episodes = read(LOGS_V1)
    assert episodes.table["outcome"].to_list() == ["safety_stop", *["failure", "success"] * 2]
    assert episodes.events["time_s"].sort().to_list() == [0.35, 0.4, 0.45, 0.5]
    assert collect_trajectories(episodes)[1, "ee"][0, 0] == np.random.default_rng(0).random()


@pytest.mark.parametrize("store", STORES, ids=lambda path: path.parent.name)
def test_store_equals_logs_it_was_converted_from(store):
    episodes = read(store)
    assert_same_episodes(read(LOGS_V1), episodes, ignoring=())
    assert episodes.excluded == {INTERRUPTED: 1}


def test_store_version_2_keeps_diagnostic_values():
    assert find_diagnostic(read(STORES[1]), "interrupted_episodes").values["count"] == 1


def test_version_1_sentences_are_migrated_and_survive_conversion(tmp_path):
    convert(STORE_V1_WITH_OPTIONS, output=tmp_path / "upgraded")
    expected_exclusions = read(LOGS_V1, where={"policy": "sim"}).excluded.keys() - {INTERRUPTED}
    for store in (STORE_V1_WITH_OPTIONS, tmp_path / "upgraded"):
        episodes = read(store)
        assert episodes.table["rate_source"].to_list() == [RATE_SOURCE_OPTION] * 2
        assert episodes.excluded == dict.fromkeys(expected_exclusions, 1)
        assert [(item.code, item.severity, item.message[:13]) for item in episodes.diagnostics] == [
            ("stored_note", "note", "--rate replac"),
            ("stored_note", "warning", "no outcome is"),
        ]


def test_newer_version_is_rejected(tmp_path):
    (store := tmp_path / "store").mkdir()
    (store / STORE_MANIFEST_NAME).write_text(f'{{"version": {STORE_VERSION + 1}}}')
    log = next(shutil.copytree(LOGS_V1, tmp_path / "logs").iterdir())
    content = bytearray(log.read_bytes())
    content[len(LOG_MAGIC)] = LOG_VERSION + 1
    log.write_bytes(content)
    for path in (store, log.parent):
        with raises_input_error("unsupported_version"):
            read(path)


@pytest.mark.parametrize("store", STORES, ids=lambda path: path.parent.name)
@pytest.mark.parametrize("fault", ["deleted", "truncated", "overwritten"])
def test_corrupt_or_missing_file_is_named(tmp_path, store, fault):
    for file in store.iterdir():
        if fault == "deleted" and file.name == STORE_MANIFEST_NAME:
            continue  # without a manifest, the directory is not a store
        copy = shutil.copytree(store, tmp_path / file.stem) / file.name
        content = file.read_bytes()
        if fault == "deleted":
            copy.unlink()
        elif fault == "truncated":
            copy.write_bytes(content[: len(content) // 2])
        else:
            copy.write_bytes(b"?" * len(content))
        with raises_input_error("corrupt_file") as error:
            collect_trajectories(read(copy.parent))
        assert error.value.file == copy
