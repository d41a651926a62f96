"""The command as a process, and the package as an import."""

import inspect
import os
import random
import runpy
import shlex
import signal
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.simulate import ARTICLE

import robotally
from robotally.cli import main

EXAMPLES = Path(str(files("robotally.examples")))
COMMAND = [sys.executable, "-m", "robotally"]
ANALYSES = [
    "check",
    "success",
    "throughput",
    "items",
    "motion",
    "robustness",
    "compare",
    "plan",
    "trend",
    "capacity",
    "report",
]


def test_public_names():
    assert set(robotally.__all__) >= {
        *ANALYSES, "convert", "demo", "read", "run", "Episodes", "InputError", "Recorder",
        "RecordEpisodes", "RecordVectorEpisodes", "Result", "SequentialTest", "__version__",
    }  # fmt: skip
    assert all(callable(getattr(robotally, name)) for name in robotally.__all__ if name[0] != "_")
    assert files("robotally").joinpath("py.typed").is_file()


@pytest.mark.parametrize("name", ANALYSES)
def test_function_parameters_match_command_options(name):
    command = main.command_group.get_command(None, name)
    option_names = {p.name for p in command.params}
    parameters = inspect.signature(getattr(robotally, name)).parameters.values()
    assert option_names - {"paths", "as_json", "outputs", "summary"} == {
        p.name for p in parameters if p.kind == p.KEYWORD_ONLY
    }


def test_help_imports_no_heavy_library():
    code = (
        "import sys, robotally.cli.main as cli\n"
        "cli.command_group(['--help'], standalone_mode=False)\n"
        "sys.exit(sorted({'polars', 'numpy', 'scipy', 'altair'} & {*sys.modules}) or None)"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert all(name in process.stdout for name in main.COMMAND_NAMES)


def test_version_and_completion(cli):
    assert cli("--version").stdout == f"robotally {robotally.__version__}\n"
    completion_environment = {
        "_ROBOTALLY_COMPLETE": "bash_complete",
        "COMP_WORDS": "robotally thr",
        "COMP_CWORD": "1",
    }
    assert "throughput" in cli(env=os.environ | completion_environment).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ["throughput", "runs.csv", "--by", "task"],
        ["robustness", "steps.parquet"],
        ["motion", "steps.parquet"],
        ["check", "."],
    ],
)
def test_output_fits_80_columns_and_next_command_runs(cli, tmp_path, arguments):
    analysis, name, *options = arguments
    lines = cli(analysis, EXAMPLES / name, *options).stdout.splitlines()
    end = lines.index("Next")
    assert max(map(len, lines[:end])) <= 80
    cli(*shlex.split(lines[end + 1])[1:], cwd=tmp_path)


def test_control_characters_are_escaped(cli, tmp_path):
    ARTICLE.with_columns(policy="[red]π\x1b[2J" + pl.col("policy")).write_csv(tmp_path / "a.csv")
    stdout = cli("throughput", tmp_path).stdout
    assert "[red]π\\x1b[2JA" in stdout and "\x1b" not in stdout


def test_invalid_input_exits_with_2(cli, tmp_path):
    for arguments in [
        ["success", tmp_path / "absent.csv"],
        ["success", EXAMPLES, "--map", "policy"],
        ["success", EXAMPLES, "--rate", "nan"],
    ]:
        process = cli(*arguments, "--json", status=2)
        assert process.stdout == "" and "Error" in process.stderr


@pytest.mark.parametrize("analysis", ["throughput", "items", "compare", "robustness"])
def test_results_are_independent_of_order_locale_and_threads(cli, tmp_path, analysis):
    names = ["steps.parquet"] if analysis == "robustness" else ["runs.csv", "events.csv"]
    for name in names:
        table = (pl.read_csv if name.endswith("csv") else pl.read_parquet)(EXAMPLES / name)
        table = table.sample(fraction=1, shuffle=True, seed=1)
        for number, part in enumerate(
            table.iter_slices(table.height // (1 if "events" in name else 2))
        ):
            part.write_parquet(tmp_path / f"{name}-{number}.parquet")
    shuffled = random.Random(0).sample(sorted(tmp_path.iterdir()), len(list(tmp_path.iterdir())))
    unusual_environment = {
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "TZ": "Asia/Kathmandu",
        "POLARS_MAX_THREADS": "7",
    }
    first = cli(
        analysis,
        *(EXAMPLES / name for name in names),
        "--json",
        env=os.environ | {"POLARS_MAX_THREADS": "1"},
    )
    second = cli(analysis, *shuffled, "--json", env=os.environ | unusual_environment)
    assert first.json["tables"] == second.json["tables"]
    assert first.json["findings"] == second.json["findings"]


def test_closed_pipe_and_full_device_print_no_traceback():
    command = [*COMMAND, "motion", EXAMPLES / "steps.parquet", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    with Path("/dev/full").open("w") as full:
        process = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)


@pytest.mark.parametrize(
    "arguments",
    [["success", "-o", "out.json"], ["report", "-o", "out.html"], ["convert", "-o", "store"]],
)
@pytest.mark.parametrize("fault", ["full", "interrupt", "terminate"])
def test_failed_write_leaves_no_partial_output(tmp_path, arguments, fault):
    fault_code = {
        "full": "resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))",
        "interrupt": f"os.fsync = lambda _: os.kill(os.getpid(), {int(signal.SIGINT)})",
        "terminate": f"os.fsync = lambda _: os.kill(os.getpid(), {int(signal.SIGTERM)})",
    }
    code = f"import os, resource\nfrom robotally.cli.main import main\n{fault_code[fault]}\nmain()"
    command = [sys.executable, "-B", "-c", code, *arguments, EXAMPLES / "runs.csv"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (
        process.returncode == {"full": 2, "interrupt": 130, "terminate": -signal.SIGTERM}[fault]
    ), process.stderr
    assert "Traceback" not in process.stderr and not list(tmp_path.iterdir())


def test_demo_does_not_overwrite_other_files(cli, tmp_path):
    stdout = cli("demo", cwd=tmp_path).stdout
    assert "simulated" in stdout and str(Path("robotally-demo", "report.html")) in stdout
    assert (tmp_path / "robotally-demo" / "report.html").stat().st_size > 10_000
    (tmp_path / "robotally-demo" / "runs.csv").write_text("user data")
    cli("demo", cwd=tmp_path, status=2)
    assert (tmp_path / "robotally-demo" / "runs.csv").read_text() == "user data"


def test_script_regenerates_the_examples(tmp_path):
    runpy.run_path(Path(__file__).parents[2] / "scripts" / "make_examples.py")["write_examples"](
        tmp_path
    )
    for path in tmp_path.iterdir():
        load = pl.read_csv if path.suffix == ".csv" else pl.read_parquet
        assert_frame_equal(load(path), load(EXAMPLES / path.name), abs_tol=2e-5)


def test_deferred_numpy_submodules_load_on_use():
    code = (
        "import sys\n"
        "from robotally.cli.startup import defer_numpy_submodules\n"
        "defer_numpy_submodules()\n"
        "import numpy, scipy.special; print('numpy.f2py.crackfortran' in sys.modules)\n"
        "from numpy.testing import assert_equal; assert_equal(1, 1)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
