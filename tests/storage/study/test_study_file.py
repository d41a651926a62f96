import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.diagnostics import raises_input_error
from support.studies import EXAMPLES_DIRECTORY

from robotally import InputError
from robotally.storage.study.study_file import load_study

STUDY = """episodes = 2
[environment]
kind = "metaworld"
tasks = ["reach-v3"]
[policies.a]
import = "custom:Policy"
[conditions.noise]
sensor_noise = 0.1
"""
IMPORT_LINE = 'import = "custom:Policy"'


def load_text(directory, text, encoding="utf-8"):
    (directory / "study.toml").write_text(text, encoding)
    return load_study(directory / "study.toml")


def test_examples_load():
    assert load_study(EXAMPLES_DIRECTORY / "metaworld.toml").episode_count == 500
    assert load_study(EXAMPLES_DIRECTORY / "latency.toml").episode_count == 80


def test_sweeps_expand_to_conditions(tmp_path):
    sweeps = "[conditions.lag]\nlatency_ms = [50, 100]\n"
    sweeps += "[conditions.both]\nlatency_ms = [50]\nrobot_state = [0.1, 0.2]\nseed = 3"
    conditions = load_text(tmp_path, STUDY + sweeps).conditions
    assert list(conditions) == [
        "baseline",
        "noise",
        "lag 50",
        "lag 100",
        "both robot_state=0.1 latency_ms=50",
        "both robot_state=0.2 latency_ms=50",
    ]
    assert [condition.seed for condition in conditions.values()] == [0, 0, 0, 0, 3, 3]


def test_libero_suite_sets_tasks_and_step_limit(tmp_path):
    text = STUDY.replace('"metaworld"\ntasks = ["reach-v3"]', '"libero"\nsuite = "libero_goal"')
    study = load_text(tmp_path, text)
    assert (len(study.tasks), study.default_step_limit) == (10, 300)
    assert study.environment.max_steps is None, "the manifests of stored runs have none"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings(tmp_path, encoding):
    assert load_text(tmp_path, STUDY.replace("\n", "\r\n"), encoding) == load_text(tmp_path, STUDY)


@pytest.mark.parametrize(
    ("old", "new", "code", "values"),
    [
        (
            "sensor_noise",
            "sensor-noise",
            "unknown_key",
            {"table": "[conditions.noise]", "suggestion": "sensor_noise"},
        ),
        ("episodes = 2", "", "missing_key", {"key": "episodes"}),
        ("0.1", "0.1\nepisodes = 3", "misplaced_key", {"key": "episodes"}),
        ("[policies.a]", 'python = "python"\n[policies.a]', "misplaced_key", {"key": "python"}),
        ("0.1", "-1", "strength_out_of_range", {"key": "sensor_noise"}),
        ("0.1", "nan", "strength_out_of_range", {"key": "sensor_noise"}),
        ("0.1", "[0.1, 0.1]", "duplicate_name", {"name": "noise 0.1"}),
        ("0.1", '"high"', "schema_mismatch", {"table": "[conditions.noise]"}),
        ("0.1", "[" * 5000, "invalid_toml", {}),
        ("0.1", str([n / 2000 for n in range(1001)]), "too_many_conditions", {}),
        ("= 2", "= 600_000", "too_many_episodes", {}),
        ("= 2", "= 2\nversion = 2", "unsupported_version", {"version": 2}),
        ("= 2", "= 2\n#" + "x" * 10**6, "file_too_large", {}),
        (
            '"metaworld"',
            '"MetaWorld2"',
            "invalid_choice",
            {"choices": ["metaworld", "libero", "gymnasium"]},
        ),
        ("tasks", 'timer = "x"\ntasks', "invalid_choice", {"choices": ["run", "item"]}),
        ('"metaworld"', '"libero"', "invalid_suite", {"suite": None}),
        ('"metaworld"', '"libero"\nsuite = "spatial"', "invalid_suite", {"suite": "spatial"}),
        ("sensor_noise", "lighting", "missing_cameras", {"condition": "noise"}),
        ("sensor_noise = 0.1", "", "empty_condition", {}),
        ("conditions.noise", "conditions.Baseline", "duplicate_name", {"name": "Baseline"}),
        ("custom:Policy", "custom.py", "invalid_import_path", {}),
        (IMPORT_LINE, 'server = "host:8000"', "invalid_server_url", {}),
        (IMPORT_LINE, "chunk = 2", "invalid_policy_source", {}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_study_is_rejected(tmp_path, old, new, code, values):
    with raises_input_error(code) as error:
        load_text(tmp_path, STUDY.replace(old, new))
    assert error.value.file.name == "study.toml"
    assert {name: error.value.values[name] for name in values} == values


@pytest.mark.parametrize(
    ("old", "new", "row", "excerpt"),
    [("0.1", "0,1", 8, "0,1"), ('"metaworld"', "“metaworld”", 3, "“"), (" 2", "\xa02", 1, r"\xa0")],
)
def test_syntax_error_quotes_its_row(tmp_path, old, new, row, excerpt):
    with raises_input_error("invalid_toml") as error:
        load_text(tmp_path, STUDY.replace(old, new))
    assert error.value.row == row
    assert excerpt in error.value.cause


TOML_VALUES = st.sampled_from(
    ["0", "-1", "1e400", "true", '""', "[]", "[[]]", "{}", "{a=1}", "2020-01-01"]
)


@settings(max_examples=300)
@given(
    row=st.integers(0, 7), value=TOML_VALUES, offset=st.integers(0, 200), text=st.text(max_size=2)
)
def test_mutated_study_loads_or_raises_input_error(tmp_path_factory, row, value, offset, text):
    lines = STUDY.splitlines()
    lines[row] = f"{lines[row].partition(' =')[0].strip('[]')} = {value}"
    mutated = "\n".join(lines)
    try:
        study = load_text(
            tmp_path_factory.getbasetemp(), mutated[:offset] + text + mutated[offset:]
        )
    except InputError as error:
        assert error.file.name == "study.toml"
    else:
        assert study.episode_count > 0
