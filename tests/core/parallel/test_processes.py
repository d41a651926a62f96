"""`map_in_processes` returns complete, ordered results and leaves no process running."""

import os
import subprocess
import sys
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.diagnostics import raises_input_error

from robotally.core.errors import InputError
from robotally.core.parallel import processes
from robotally.core.parallel.processes import map_in_processes, share_process_pool

pytestmark = pytest.mark.usefixtures("child_processes")


def attach_pid(items):
    return os.getpid(), list(items)


def reject_five(items):
    if 5 in items:
        raise InputError("Five.", file="five.csv", row=5, code="five")
    return items


def exit_on_five(parent_pid, items):
    if os.getpid() != parent_pid and 5 in items:
        os._exit(9)
    return attach_pid(items)


def write_to_stdout(items):
    print("buffered output")
    os.write(1, b"raw output")
    return attach_pid(items)


def collect_worker_pids(function, item_count=20):
    """Return the ids of the processes that ran `function`; assert that the items are in order."""
    items = list(range(item_count))
    results = list(map_in_processes(function, items, [1] * item_count))
    assert [items[chunk] for chunk, _ in results] == [output for _, (_, output) in results]
    assert [item for _, (_, output) in results for item in output] == items
    return {pid for _, (pid, _) in results}


def assert_exited(child_processes):
    assert child_processes
    assert all(child.process.poll() is not None for child in child_processes)


@pytest.fixture(autouse=True)
def importable_test_module(monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath)


@pytest.mark.parametrize("function", [attach_pid, write_to_stdout])
def test_children_run_the_jobs_and_exit(function, child_processes, capfd):
    assert collect_worker_pids(function) == {child.process.pid for child in child_processes}
    assert len(child_processes) <= 2
    assert_exited(child_processes)
    assert capfd.readouterr() == ("", "")


def test_shared_pool_starts_children_when_total_cost_reaches_minimum(child_processes, monkeypatch):
    monkeypatch.setattr(processes, "_MIN_PARALLEL_SECONDS", 30)
    with share_process_pool():
        assert collect_worker_pids(attach_pid) == {os.getpid()}
        pids = collect_worker_pids(attach_pid) | collect_worker_pids(attach_pid)
        assert pids == {child.process.pid for child in child_processes}
    assert len(child_processes) <= 2
    assert_exited(child_processes)


def test_exception_propagates_unchanged(child_processes):
    with raises_input_error("five") as error:
        list(map_in_processes(reject_five, range(20), [1] * 20))
    assert (error.value.file, error.value.row) == ("five.csv", 5)
    assert_exited(child_processes)


def test_parent_repeats_the_job_of_a_crashed_child():
    assert os.getpid() in collect_worker_pids(partial(exit_on_five, os.getpid()))


@pytest.mark.parametrize("executable", ["", "no-such-python"])
def test_parent_runs_the_jobs_without_an_executable(executable, monkeypatch):
    monkeypatch.setattr(sys, "executable", executable)
    assert collect_worker_pids(attach_pid) == {os.getpid()}


def test_closing_the_iterator_kills_the_children(child_processes):
    results = map_in_processes(attach_pid, range(20), [1] * 20)
    next(results)
    results.close()
    assert_exited(child_processes)


def test_script_without_main_guard_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(
        "from robotally.core.parallel.processes import map_in_processes\n"
        "open('runs', 'a').write('x')\n"
        "print(sum(total for _, total in map_in_processes(sum, range(9), [1] * 9)))"
    )
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path).strip() == b"36"
    assert (tmp_path / "runs").read_text() == "x"


@given(st.lists(st.floats(0, 1e4), max_size=30))
def test_chunks_partition_the_items(seconds):
    items = list(range(len(seconds)))
    chunks = [items[chunk] for chunk in processes._split_into_chunks(seconds)]
    assert all(chunks)
    assert [item for chunk in chunks for item in chunk] == items


def test_reader_worker_modules_do_not_import_polars():
    modules = ["hdf5.demos", "_datasets.h5_steps", "vla_eval.decoding", "vla_eval.recording"]
    imports = ", ".join(f"robotally.readers.formats.{name}" for name in modules)
    code = f"import sys, {imports}; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
