"""NumPy's .npy and .npz files."""

import pickle

import numpy as np
import pytest
from support.diagnostics import raises_input_error
from support.write_results import (
    count_successes,
)

from robotally.readers.pipeline import read


@pytest.mark.parametrize("dtype", [bool, np.uint8, ">i4", np.float32])
def test_flags_of_any_numeric_type_are_outcomes(dtype, tmp_path):
    np.save(path := tmp_path / "a.npy", np.array([[1, 0, 1], [1, 1, 0]], dtype))
    assert count_successes(read(path), "task") == {"all": (4, 6)}


def test_parallel_arrays_are_columns(tmp_path):
    np.savez(path := tmp_path / "a.npz", success=[1, 0, 1], task=["a", "a", "b"], weights=np.eye(2))
    assert count_successes(read(path), "task") == {"a": (1, 2), "b": (1, 1)}


def test_structured_array_is_a_table(tmp_path):
    np.save(
        path := tmp_path / "a.npy",
        np.array([("a", True), ("b", False)], [("task", "U1"), ("success", "?")]),
    )
    assert count_successes(read(path), "task") == {"a": (1, 1), "b": (0, 1)}


def test_checkpoints_of_stable_baselines_are_not_pooled(tmp_path):
    np.savez(
        path := tmp_path / "a.npz",
        timesteps=[10, 20],
        successes=[[0, 0], [0, 1]],
        results=np.ones((2, 2)),
    )
    assert count_successes(read(path)) == {
        f"{tmp_path.name}@10": (0, 2),
        f"{tmp_path.name}@20": (1, 2),
    }


def test_archives_of_one_episode_are_one_run(tmp_path):
    for index in range(3):
        np.savez(tmp_path / f"ep{index}.npz", success=index > 0, actions=np.zeros((9, 7)))
    assert count_successes(read(tmp_path)) == {tmp_path.name: (2, 3)}


@pytest.mark.parametrize(
    "arrays",
    [
        {"success": [[0, 0, 1, 1], [0, 0, 0, 0]]},
        {"success": [0, 0, 0, 1]},
        {"success": [0, 1, 0, 1], "actions": np.zeros((4, 7))},
    ],
)
def test_flags_that_may_be_steps_raise(arrays, tmp_path):
    np.savez(path := tmp_path / "a.npz", **arrays)
    with raises_input_error("ambiguous_array"):
        read(path)
    assert len(read(path, rows="episodes")) == np.size(arrays["success"])


@pytest.mark.parametrize(("name", "values"), [("rates.npy", [0.5, 1]), ("dones.npy", [1, 0, 1])])
def test_other_arrays_raise(name, values, tmp_path):
    np.save(tmp_path / name, values)
    with raises_input_error("no_outcome_array"):
        read(tmp_path / name)


def test_pickles_are_refused(tmp_path):
    results = {"success": [True]}
    np.save(tmp_path / "a.npy", results)
    np.savez(tmp_path / "b.npz", results=results, seed=1)
    for name in ("c.pkl", "d.npy"):
        (tmp_path / name).write_bytes(pickle.dumps(results))
    for path in tmp_path.iterdir():
        with raises_input_error("pickle_refused"):
            read(path)


def test_truncated_file_raises(tmp_path):
    np.save(path := tmp_path / "a.npy", [True] * 99)
    path.write_bytes(path.read_bytes()[:-9])
    with raises_input_error("invalid_array_file"):
        read(path)
