"""Runs of version 1 of MetaWorld's `object_layout` are flagged, and are not extended."""

import shutil
from pathlib import Path

import pytest
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.studies import record_and_read

import robotally
from robotally.storage.study.manifest import MANIFEST_NAME

STORED_STUDY = Path(__file__).parents[2] / "stored" / "study-v1-metaworld"
OUTDATED = {"conditions": ["combined", "layout 0.1"]}


@pytest.fixture
def study_file(tmp_path):
    return shutil.copytree(STORED_STUDY, tmp_path / "study") / "study.toml"


def test_stored_runs_are_flagged_in_results():
    episodes = robotally.read(STORED_STUDY / "runs")
    assert len(episodes) == 5
    for subject in (episodes, robotally.success(episodes)):
        warning = find_diagnostic(subject, "clipped_goal")
        assert (warning.severity, warning.values) == ("warning", OUTDATED)


def test_stored_conversion_is_flagged():
    warning = find_diagnostic(robotally.read(STORED_STUDY / "converted"), "clipped_goal")
    assert warning.values == {"conditions": ["layout 0.1"]}


def test_new_conversion_keeps_one_warning(tmp_path):
    robotally.convert(robotally.read(STORED_STUDY / "runs"), output=tmp_path / "store")
    episodes = robotally.read(tmp_path / "store")
    assert get_codes(episodes).count("clipped_goal") == 1
    assert find_diagnostic(episodes, "clipped_goal").values == OUTDATED


@pytest.mark.parametrize("text", ["", '{"version": 1, "tables": {"environment": 1}}'])
def test_logs_with_invalid_manifest_are_read_and_flagged(study_file, text):
    (study_file.parent / "runs" / MANIFEST_NAME).write_text(text)
    warning = find_diagnostic(robotally.read(study_file.parent / "runs"), "clipped_goal")
    assert warning.values == {"conditions": ["layout 0.1"]}


def test_outdated_condition_is_not_extended_until_renamed(study_file):
    text = study_file.read_text()
    study_file.write_text(text + "again = { object_layout = 0.1 }")
    assert len(record_and_read(study_file)) == 6

    study_file.write_text(text.replace("episodes = 1", "episodes = 2"))
    with raises_input_error("clipped_goal") as error:
        record_and_read(study_file)
    assert error.value.values == OUTDATED
    assert len(robotally.read(study_file.parent / "runs")) == 6

    header = study_file.read_text().partition("[conditions]")[0]
    study_file.write_text(header + "[conditions.again]\nobject_layout = 0.1")
    episodes = record_and_read(study_file)
    assert len(episodes) == 8
    assert find_diagnostic(episodes, "clipped_goal").values == OUTDATED


def test_new_runs_are_not_flagged(study_file):
    assert "clipped_goal" not in get_codes(record_and_read(study_file, "fresh"))
