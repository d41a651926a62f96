import pytest
from support.diagnostics import raises_input_error
from support.studies import CUSTOM_POLICY, PICKER_POLICY, record_and_read, write_totes_study

import robotally

IDLE_POLICY = "class Custom:\n    def __call__(self, observation):\n        return np.zeros(4)"
EPISODE_COUNT = 40


@pytest.fixture
def study_file(tmp_path):
    tables = PICKER_POLICY + CUSTOM_POLICY
    return write_totes_study(tmp_path, tables, episodes=EPISODE_COUNT, items=1, code=IDLE_POLICY)


def test_gate_stops_early_with_the_verdict_of_the_whole_study(study_file, tmp_path):
    options = {"policies": ["picker", "custom"], "not_worse_by": 0.1}
    result = robotally.run(study_file, output=tmp_path / "runs", workers=2, **options)
    assert result.passed
    recorded_count = len(robotally.read(tmp_path / "runs"))
    assert recorded_count < 2 * EPISODE_COUNT

    robotally.run(study_file, output=tmp_path / "runs", workers=1, **options)
    assert len(robotally.read(tmp_path / "runs")) == recorded_count

    episodes = record_and_read(study_file)
    assert len(episodes) == 2 * EPISODE_COUNT
    expected = robotally.compare(episodes, sequential=True, max_pairs=EPISODE_COUNT, **options)
    columns = ["pairs", "state", "difference", "difference_low", "difference_high"]
    assert result["comparison"][columns].equals(expected["comparison"][columns])


def test_regression_stops_early_and_exits_with_1(cli, study_file, tmp_path):
    gate = ["--policies", "custom", "picker", "--not-worse-by", 0.1, "--fail-on", "worse"]
    process = cli("run", study_file, "-o", tmp_path / "runs", *gate, "--json", status=1)
    assert process.json["tables"]["gate"][0]["status"] == "worse"
    assert len(robotally.read(tmp_path / "runs")) < 2 * EPISODE_COUNT
    assert (tmp_path / "runs" / "report.html").exists()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"policies": ["picker", "custom"]}, "gate_needs_margin"),
        ({"not_worse_by": 0.1}, "gate_needs_policies"),
        ({"policies": ["picker", "unknown"], "not_worse_by": 0.1}, "gate_needs_policies"),
    ],
)
def test_invalid_gate_records_nothing(study_file, tmp_path, options, code):
    with raises_input_error(code):
        robotally.run(study_file, output=tmp_path / "runs", **options)
    assert not (tmp_path / "runs").exists()
