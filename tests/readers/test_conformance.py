"""The contract of every reader. A format is added by an entry in a `tests/support/write_*.py`."""

import importlib
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.study import AFTER_EACH_ACTION, BEFORE_EACH_ACTION, RATE, Format, build_study

from robotally.core.diagnostics import ExclusionReason
from robotally.core.errors import InputError
from robotally.core.parallel.processes import share_process_pool
from robotally.episodes.batch import SIGNALS
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FILE
from robotally.episodes.source import Source
from robotally.kinematics.measure import measure_episodes
from robotally.kinematics.metrics import METRICS
from robotally.readers.conformance import check_reader
from robotally.readers.pipeline import read
from robotally.readers.registry import load_readers

WRITERS = sorted((Path(__file__).parents[1] / "support").glob("write_*.py"))
FORMATS = [f for path in WRITERS for f in importlib.import_module(f"support.{path.stem}").FORMATS]
TRAJECTORY_FORMATS = [format for format in FORMATS if format.signals]
STUDY = build_study()
MEDIA_SUFFIXES = (".mp4", ".png")
WIDTHS = {"ee": 3, "joints": 7, "fingers": 2, "gripper": 1}


class Sample(NamedTuple):
    format: Format
    directory: Path
    options: dict
    episodes_written: list

    def read(self, *other_paths) -> Episodes:
        return read(self.directory, *other_paths, **self.options)


@pytest.fixture(scope="module")
def write_sample(tmp_path_factory):
    samples = {}

    def write_format(format):
        if format.name not in samples:
            directory = tmp_path_factory.mktemp("format") / "a policy [#1]"
            directory.mkdir()
            episodes_written = [
                episode for episode in STUDY if episode.success or not format.all_succeed
            ]
            samples[format.name] = Sample(
                format, directory, format.write(directory, episodes_written) or {}, episodes_written
            )
        return samples[format.name]

    return write_format


def parametrize_formats(formats):
    return pytest.mark.parametrize("format", formats, ids=lambda format: format.name)


def measure_in_study_order(episodes):
    """Return the measured episodes in the study's order."""
    return measure_episodes(episodes).table.sort("duration_s")


def compute_expected_metrics(episode, rows, signals):
    """Compute the metrics from their definitions, with none of robotally's code."""

    def compute_norms(values, order):
        return np.linalg.norm(np.diff(values[rows], order, axis=0), axis=1)

    ee, joints, hand = (bool({*names} & {*signals}) for names in (["ee"], ["joints"], SIGNALS[2:]))
    return {
        "duration_s": episode.steps / RATE,
        "jerk_mean": compute_norms(episode.ee, 3).mean() * RATE**3 if ee else None,
        "jerk_p95": np.quantile(compute_norms(episode.ee, 3), 0.95) * RATE**3 if ee else None,
        "path_length": compute_norms(episode.ee, 1).sum() if ee else None,
        "joint_jerk_mean": compute_norms(episode.joints, 3).mean() * RATE**3 if joints else None,
        "joint_path_length": compute_norms(episode.joints, 1).sum() if joints else None,
        "gripper_travel": compute_norms(episode.gripper, 1).sum() if hand else None,
    }


def assert_metrics(table, episodes, rows, signals):
    assert table.height == len(episodes)
    for actual, episode in zip(table.to_dicts(), episodes, strict=True):
        expected = compute_expected_metrics(episode, rows, signals)
        recorded = {name: value for name, value in expected.items() if value is not None}
        measured = {name: actual[name] for name in expected if actual[name] is not None}
        assert measured == pytest.approx(recorded, rel=1e-6)


def test_every_reader_has_a_format():
    assert {format.reader or "tabular" for format in FORMATS} == {*load_readers()}
    assert len({format.name for format in FORMATS}) == len(FORMATS)


@parametrize_formats(FORMATS)
def test_no_other_specific_reader_matches(write_sample, format):
    readers = load_readers()
    specific = {name for name, reader in readers.items() if not hasattr(reader, "IS_GENERAL")}
    pending, matched = [write_sample(format).directory], set()
    for path in pending:
        head = path.read_bytes()[:4096] if path.is_file() else b""
        names = [name for name, reader in readers.items() if reader.matches_path(path, head)]
        matched |= {*names}
        pending += path.iterdir() if path.is_dir() and not names else []
    own = format.reader or "tabular"
    assert own in matched
    assert matched & specific <= {own}


def test_check_reader_reports_violations(tmp_path):
    class InvalidReader:
        def matches_path(self, path, head):
            return path.is_dir()

        def read_sources(self, paths, options):
            return [Source(paths[0], "", pl.DataFrame({"success": [1]}), signals=["ee"])]

    with pytest.raises(AssertionError, match=r"(?s)Source\.format.*Source\.trajectories"):
        check_reader(InvalidReader(), tmp_path)


@parametrize_formats(FORMATS)
def test_labels_and_outcomes(write_sample, format):
    case = write_sample(format)
    episodes = case.read()
    table = measure_in_study_order(episodes) if format.lengths else episodes.table
    outcome = {True: "success", False: "failure"} if format.outcomes else {}
    expected = [outcome.get(episode.success, "unlabelled") for episode in case.episodes_written]
    actual = table["outcome"].replace("timeout", "failure").to_list()
    assert actual == expected if format.lengths else Counter(actual) == Counter(expected)
    if format.tasks:
        assert sorted(table["task"]) == sorted(episode.task for episode in case.episodes_written)
    assert table["policy"].n_unique() == 1
    assert all(Path(file.partition(" (input ")[0]).exists() for file in table[FILE])


@parametrize_formats([format for format in FORMATS if format.lengths])
def test_metrics_match_their_definitions(write_sample, format):
    case = write_sample(format)
    assert_metrics(
        measure_in_study_order(case.read()), case.episodes_written, format.rows, format.signals
    )


@parametrize_formats(
    [format for format in TRAJECTORY_FORMATS if format.reader]
)  # a plain table does not say
@pytest.mark.slow
def test_initial_row_does_not_shift_metrics_between_formats(write_sample, format, tmp_path):
    cases = {
        "this": write_sample(format),
        "other": write_sample(next(f for f in TRAJECTORY_FORMATS if f.name == "LIBERO")),
    }
    lines = []
    for policy, case in cases.items():
        lines += ["[[source]]", f"path = '{case.directory}'", f"set = {{policy = '{policy}'}}"]
        lines += [f"{name} = '{value}'" for name, value in case.options.items()]
    if format.name == "LIBERO":
        lines = lines[:3]
    (tmp_path / "robotally.toml").write_text("\n".join(lines))
    table = measure_in_study_order(read(tmp_path / "robotally.toml")).filter(policy="this")
    # A format that records before each action never saw the last state.
    rows = slice(1, -1) if format.rows == BEFORE_EACH_ACTION else AFTER_EACH_ACTION
    assert_metrics(table, cases["this"].episodes_written, rows, format.signals)


@parametrize_formats(FORMATS)
def test_sources_satisfy_the_contract(write_sample, format):
    case = write_sample(format)
    check_reader(load_readers()[format.reader or "tabular"], case.directory, **case.options)
    episodes = case.read()
    assert {name for source in episodes.sources for name in source.signals} == {*format.signals}
    stated = episodes.table.drop_nulls("rate_hz")
    assert stated["rate_hz"].to_list() == pytest.approx([RATE] * stated.height)
    assert stated["rate_source"].null_count() == 0


@parametrize_formats(TRAJECTORY_FORMATS)
def test_batches_hold_the_written_signals(write_sample, format):
    case = write_sample(format)
    episodes = case.read()
    by_rows = {len(episode.ee[format.rows]): episode for episode in case.episodes_written}
    counts = Counter()
    for source, table_rows, batch in episodes.iter_batches(SIGNALS):
        lengths = np.diff(batch.offsets)
        assert batch.offsets[0] == 0
        assert len(lengths) == len(batch.index) == len(set(batch.index))
        assert set(batch.signals) <= set(source.signals)
        assert (batch.t is not None) <= source.has_clock
        for table_row, start, end in zip(
            table_rows, batch.offsets, batch.offsets[1:], strict=False
        ):
            assert batch.t is None or np.allclose(np.diff(batch.t[start:end]), 1 / RATE)
            for name, coordinates in batch.signals.items():
                assert [len(values) for values in coordinates] == [lengths.sum()] * WIDTHS[name]
                actual = np.column_stack([values[start:end] for values in coordinates])
                expected = getattr(by_rows[end - start], name)[format.rows]
                if name == "fingers":  # their signs differ between simulators
                    actual, expected = np.abs(actual), np.abs(expected)
                np.testing.assert_allclose(actual, expected, atol=1e-7)
                counts[table_row, name] += 1
    assert counts == {(row, name): 1 for row in range(len(episodes)) for name in format.signals}


@parametrize_formats(TRAJECTORY_FORMATS)
@pytest.mark.slow
def test_subset_can_be_read_again(write_sample, format):
    episodes = write_sample(format).read()
    expected = measure_episodes(episodes).table
    is_selected = pl.int_range(pl.len()) % 3 == 1
    assert_frame_equal(
        measure_episodes(
            episodes.filter_rows(is_selected, ExclusionReason("test", "by the test"))
        ).table,
        expected.filter(is_selected),
    )
    assert_frame_equal(measure_episodes(episodes).table, expected, check_exact=True)


@parametrize_formats(
    [format for format in TRAJECTORY_FORMATS if format.reader in ("hdf5", "maniskill", "vla_eval")]
)
def test_worker_processes_give_identical_metrics(write_sample, format, request):
    expected = measure_episodes(write_sample(format).read(), list(METRICS)).table
    children = request.getfixturevalue("child_processes")
    with share_process_pool():
        actual = measure_episodes(write_sample(format).read(), list(METRICS)).table
        assert {child.process.poll() for child in children} == {None}, "none failed"
    assert_frame_equal(actual, expected, check_exact=True)


@parametrize_formats(FORMATS)
@pytest.mark.slow
def test_repeated_path_counts_once(write_sample, format):
    case = write_sample(format)
    assert len(case.read(case.directory, case.directory / ".." / case.directory.name)) == len(
        case.episodes_written
    )


@parametrize_formats(FORMATS)
@pytest.mark.slow
def test_relative_path_gives_the_same_episodes(write_sample, format, monkeypatch):
    case = write_sample(format)
    expected = measure_episodes(case.read()).table["policy", "duration_s", "path_length"]
    monkeypatch.chdir(case.directory)
    for path in (".", f"../{case.directory.name}"):
        assert_frame_equal(
            measure_episodes(read(path, **case.options)).table[expected.columns], expected
        )


def read_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def opened_files():
    """Every path that Python opens from now on; clear it before use."""
    paths = []
    sys.addaudithook(lambda event, details: event == "open" and paths.append(details[0]))
    return paths


@parametrize_formats(FORMATS)
def test_reading_opens_no_media_and_changes_no_file(write_sample, format, opened_files, tmp_path):
    case = write_sample(format)
    case = case._replace(directory=shutil.copytree(case.directory, tmp_path / case.directory.name))
    for directory in [
        case.directory,
        *(path for path in case.directory.rglob("*") if path.is_dir()),
    ]:
        for suffix in MEDIA_SUFFIXES:
            (directory / f"camera{suffix}").write_bytes(b"not to be opened")
    before = read_contents(case.directory)
    opened_files.clear()
    episodes = case.read()
    measure_episodes(episodes)
    is_named_only = format.reader == "simpler_env"  # its outcomes are in file names
    assert is_named_only or any(str(case.directory) in str(path) for path in opened_files)
    assert not [path for path in opened_files if str(path).endswith(MEDIA_SUFFIXES)]
    assert len(episodes) == len(case.episodes_written)
    assert read_contents(case.directory) == before


CORRUPTIONS = {
    "truncated": lambda content: content[: len(content) * 5 // 9],
    "noise": lambda content: np.random.default_rng(0).bytes(len(content)),
    "empty": lambda content: b"",
}


@pytest.mark.parametrize(
    "corruption",
    ["truncated", *(pytest.param(n, marks=pytest.mark.slow) for n in ("noise", "empty"))],
)
@pytest.mark.parametrize(
    ("format", "pattern"),
    [(format, pattern) for format in FORMATS for pattern in format.fragile],
    ids=lambda value: getattr(value, "name", value),
)
def test_error_names_the_corrupt_file(write_sample, format, pattern, corruption, tmp_path):
    case = write_sample(format)
    case = case._replace(directory=shutil.copytree(case.directory, tmp_path / case.directory.name))
    corrupt_path = sorted(case.directory.glob(pattern))[0]
    corrupt_path.write_bytes(CORRUPTIONS[corruption](corrupt_path.read_bytes()))
    with pytest.raises(InputError) as error:
        measure_episodes(case.read())
    assert corrupt_path.name in str(error.value)


def test_loading_readers_imports_no_decoder():
    # From Python 3.15, the first search for plug-ins imports modules of the standard library.
    code = (
        "import importlib.metadata; importlib.metadata.entry_points();"
        "import sys, robotally.readers.registry as d; before = {*sys.modules}; d.load_readers();"
        "print(*{*sys.modules} - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "robotally.readers.formats.vla_eval" in loaded
    assert not [name for name in loaded if name.endswith(".sources") or "robotally" not in name]
