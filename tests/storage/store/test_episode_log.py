import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.recordings import record_successes
from support.studies import collect_trajectories

from robotally import InputError, Recorder, read, throughput
from robotally.storage.store.episode_log import INTERRUPTED
from robotally_client.recording.log_format import HEADER


def test_concurrent_duplicate_ids_are_kept_and_copied_logs_count_once(tmp_path):
    running_episodes = [Recorder(tmp_path, policy="p").episode(7) for _ in range(2)]
    for episode, outcome in zip(running_episodes, [True, False], strict=True):
        episode.finish(outcome)
    for log in list(tmp_path.iterdir()):
        shutil.copy(log, log.with_stem(f"{log.stem} copy"))
    episodes = read(tmp_path)
    rows = episodes.table.select("episode", "outcome").rows()
    assert rows == [("7", "success"), ("7 (2)", "failure")]
    assert find_diagnostic(episodes, "reused_episode_ids").values == {"count": 1}
    with raises_input_error("duplicate_episode"):
        Recorder(tmp_path, policy="p").episode(7)


def test_recording_without_finished_episodes_does_not_block_others(tmp_path):
    Recorder(tmp_path / "unfinished").episode(0)
    with pytest.raises(InputError, match=r"unfinished: .*interrupted"):
        read(tmp_path / "unfinished")
    record_successes(tmp_path / "finished")
    episodes = read(tmp_path)
    assert (len(episodes), episodes.excluded) == (3, {INTERRUPTED: 1})


def test_missing_policy_defaults_to_directory_name(tmp_path):
    with Recorder(tmp_path / "lab") as recorder:
        recorder.episode(policy="p").finish(True)
        recorder.episode().finish(True)
    assert read(tmp_path).table["policy"].to_list() == ["lab", "p"]


@given(position=st.integers(0, 10**6), truncate=st.booleans())
def test_corruption_of_closed_log_is_detected(tmp_path_factory, position, truncate):
    directory = tmp_path_factory.mktemp("corrupt")
    record_successes(directory)
    (log,) = directory.iterdir()
    content = bytearray(log.read_bytes())
    offset = HEADER.size + position % (len(content) - HEADER.size)
    content[offset] ^= 0x40
    log.write_bytes(content[:offset] if truncate else content)
    with raises_input_error("corrupt_file") as error:
        collect_trajectories(read(directory))
    assert error.value.file == log


@given(trailing_bytes=st.binary(max_size=200))
def test_partial_write_after_synced_size_loses_no_episode(tmp_path_factory, trailing_bytes):
    directory = tmp_path_factory.mktemp("partial")
    record_successes(directory, close=False)
    (log,) = directory.iterdir()
    log.write_bytes(log.read_bytes() + trailing_bytes)
    assert len(read(directory)) == 3


def record_run_without_steps(directory, other_step_count):
    with Recorder(directory, rate=10, items_total=1) as recorder:
        with recorder.episode(0) as episode:
            for step in range(other_step_count):
                episode.step(ee=[step, 0, 0])
            episode.finish(True, items_moved=1, duration_s=2)
        recorder.episode(1).finish(False)
    return read(directory)


def test_run_without_steps_has_zero_duration_in_log_with_steps(tmp_path):
    episodes = record_run_without_steps(tmp_path, 20)
    assert find_diagnostic(episodes, "runs_without_steps").values == {"count": 1}
    leaderboard = throughput(episodes)["leaderboard"]
    assert leaderboard.select("runs", "seconds", "completion").row(0) == (2, 2, 0.5)


def test_run_without_steps_has_unknown_duration_in_log_without_steps(tmp_path):
    episodes = record_run_without_steps(tmp_path, 0)
    assert "runs_without_steps" not in get_codes(episodes)
    with raises_input_error("blank_field") as error:
        throughput(episodes)
    assert error.value.values == {"field": "duration_s"}
