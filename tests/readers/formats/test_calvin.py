"""CALVIN's results.json."""

import pytest
from support.diagnostics import find_diagnostic, raises_input_error
from support.write_results import build_calvin_results, count_successes, write_json

from robotally.readers.pipeline import read


def test_subtask_counts_come_with_a_warning(tmp_path):
    results = build_calvin_results({"open_drawer": (3, 4), "lift": (0, 2)})
    episodes = read(write_json(tmp_path / "results.json", {"null": results}))
    assert count_successes(episodes, "task") == {"open_drawer": (3, 4), "lift": (0, 2)}
    assert find_diagnostic(episodes, "dependent_subtasks").severity == "warning"


def test_epochs_are_not_pooled(tmp_path):
    epochs = {epoch: build_calvin_results({"lift": (epoch, 5)}) for epoch in (1, 4)}
    episodes = read(write_json(tmp_path / "results.json", epochs))
    assert count_successes(episodes) == {"results epoch 1": (1, 5), "results epoch 4": (4, 5)}
    assert episodes.table["training_step"].cast(int).to_list() == [1] * 5 + [4] * 5


@pytest.mark.parametrize(
    ("counts", "code"), [((3, 2), "invalid_counts"), ((0, 10**9), "too_many_episodes")]
)
def test_invalid_counts_raise(counts, code, tmp_path):
    with raises_input_error(code):
        read(write_json(tmp_path / "results.json", build_calvin_results({"lift": counts})))
