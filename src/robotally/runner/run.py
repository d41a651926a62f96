"""`robotally.run`: record the episodes of a study file, and report on them."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from robotally.api.result import Result
from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.core.parallel.cluster import connect_to_ray
from robotally.core.progress import track_progress
from robotally.core.text import escape_control_characters, format_count
from robotally.runner.gate import RunGate, split_episode_indices
from robotally.runner.interpreter import find_interpreter
from robotally.runner.jobs import build_episode_fields, iter_jobs
from robotally.runner.pool import MAX_ATTEMPT_COUNT, LocalWorkerHandle, WorkerHandle, WorkerPool
from robotally.runner.ray_workers import RayWorkerHandle, count_worker_slots, read_study_modules
from robotally.runner.worker import WorkerFailure
from robotally.stats.noninferiority import FailOn
from robotally.storage.study.layout_version import check_resumed_layouts
from robotally.storage.study.manifest import lock_run_directory, update_manifest
from robotally.storage.study.schema import Study
from robotally.storage.study.study_file import attribute_errors_to, load_study
from robotally.storage.study.videos import save_video
from robotally_client.recording.episode import Episode
from robotally_client.recording.log_format import LogEntry, get_episode_identity
from robotally_client.recording.log_writer import LogWriter
from robotally_client.rollout.rollout import create_timeout_error
from robotally_client.rollout.specs import Job

REPORT_NAME = "report.html"


def run(
    study: str | os.PathLike[str],
    *,
    output: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    policies: Sequence[str] = (),
    not_worse_by: float | str | None = None,
    metric: str | None = None,
    fail_on: FailOn | None = None,
) -> Result:
    """Record the missing episodes of a study, then write and return its report.

    Args:
        study: The path of the study file. It imports code, so it must be trusted.
        output: The run directory. The default is STUDY-runs in the working directory.
        workers: The number of worker processes. The default is one for each core.
        ray: The address of a running Ray cluster for the workers.
        policies: The tested policy and the reference of a gate.
        not_worse_by: The margin of a sequential gate, as in `compare`. Recording stops once the
            gate has a status, and its comparison is returned in place of the report.
        metric: The gate's metric, as in `compare`.
        fail_on: With "worse", `Result.passed` is false only if a regression is shown.
    """
    from robotally.api.report import report

    has_gate = policies or any(value is not None for value in (not_worse_by, metric, fail_on))
    gate = RunGate(tuple(policies), not_worse_by, metric, fail_on) if has_gate else None
    directory = record_study(Path(study), get_run_directory(study, output), workers, ray, gate)
    result = report(directory)
    result.save(directory / REPORT_NAME)
    return result if gate is None or gate.result is None else gate.result


def get_run_directory(study: str | os.PathLike[str], output: str | os.PathLike[str] | None) -> Path:
    """Return `output`, or the default run directory of the study file `study`."""
    return Path(f"{Path(study).stem}-runs" if output is None else output)


def record_study(
    study_file: Path,
    directory: Path,
    worker_count: int | None,
    ray_address: str | None,
    gate: RunGate | None = None,
) -> Path:
    """Record the episodes of `study_file` that `directory` lacks, and return `directory`."""
    if worker_count is not None and worker_count < 1:
        cause = f"{format_option_name('workers')} must be at least 1, got {worker_count}."
        raise InputError(cause, code="invalid_worker_count", values={"workers": worker_count})
    study = load_study(study_file)
    if gate:
        gate.validate_options(study)
    study_directory = study_file.absolute().parent
    with (
        attribute_errors_to(study_file),
        _start_pool(study, study_directory, worker_count, ray_address) as (pool, task_labels),
        lock_run_directory(directory),
        closing(LogWriter(directory)) as log,
    ):
        jobs = _find_remaining_jobs(study, task_labels, log)
        batches = _iter_gated_batches(study, jobs, gate, directory) if gate else [jobs]
        _record_jobs(study, task_labels, batches, study.episode_count - len(jobs), pool, log)
    return directory


def _iter_gated_batches(
    study: Study, jobs: Sequence[Job], gate: RunGate, directory: Path
) -> Iterator[list[Job]]:
    """Yield batches of `jobs`, each to be recorded before the next, until `gate` has a status."""
    for indices in split_episode_indices(study):
        yield [job for job in jobs if job.episode_index in indices]
        if gate.evaluate_episodes(study, directory, indices.stop):
            return


@contextmanager
def _start_pool(
    study: Study, study_directory: Path, worker_count: int | None, ray_address: str | None
) -> Iterator[tuple[WorkerPool, dict[str, str]]]:
    """Yield a pool with at least one ready worker, and the recorded label of each task."""
    create_worker: Callable[[], WorkerHandle]
    with ExitStack() as stack:
        if ray_address is None:
            interpreter = find_interpreter(study.python, study_directory)
            create_worker = partial(LocalWorkerHandle, study_directory, interpreter)
            worker_count = worker_count or os.process_cpu_count() or 1
        else:
            ray = stack.enter_context(connect_to_ray(ray_address))
            modules = read_study_modules(study, study_directory)
            create_worker = partial(RayWorkerHandle, ray, study, study_directory, modules)
            if worker_count is None:
                worker_count = count_worker_slots(ray.cluster_resources(), study.ray_gpus)
        pool = stack.enter_context(closing(WorkerPool(study, create_worker)))
        yield pool, pool.start_workers(min(worker_count, study.episode_count))


def _find_remaining_jobs(study: Study, task_labels: Mapping[str, str], log: LogWriter) -> list[Job]:
    """Return the jobs without a finished episode, and update the manifest."""
    finished_episodes = log.read_finished_identities()
    update_manifest(log.directory, study, finished_episodes, task_labels)
    jobs = [
        job
        for job in iter_jobs(study)
        if get_episode_identity(build_episode_fields(study, task_labels, job))
        not in finished_episodes
    ]
    check_resumed_layouts(log.directory, study, {job.condition for job in jobs})
    return jobs


def _record_jobs(
    study: Study,
    task_labels: Mapping[str, str],
    batches: Iterable[list[Job]],
    finished_count: int,
    pool: WorkerPool,
    log: LogWriter,
) -> None:
    build_fields = partial(build_episode_fields, study, task_labels)
    if finished_count:
        total = format_count(study.episode_count, "episode")
        _print_status(f"Resuming: {finished_count:,} of {total} are already recorded.")
    policies_with_errors: set[str] = set()
    started_jobs: set[Job] = set()
    with track_progress("Rolling out", study.episode_count) as advance_progress:
        advance_progress(finished_count)
        results = (result for jobs in batches for result in pool.run_jobs(jobs, build_fields))
        for job, result in results:
            # A reader detects an interrupted study by these unfinished entries.
            for running_job in pool.running_jobs - started_jobs:
                log.append(LogEntry(build_fields(running_job)))
            started_jobs = pool.running_jobs
            if isinstance(result, WorkerFailure):
                error = _convert_failure(result, study.policies[job.policy].timeout_s)
                Episode(build_fields(job), log.append).record_error(error)
                error_summary = str(error)
            else:
                if result.video:
                    result.entry.fields["video"] = save_video(log.directory, job, result.video)
                log.append(result.entry, result.samples)
                error_summary = result.error_summary
            if error_summary and job.policy not in policies_with_errors:
                policies_with_errors.add(job.policy)
                heading = f"The first error of {job.policy}, on {job.task} (all are recorded):"
                _print_status(f"{heading}\n{error_summary}")
            advance_progress(1)


def _convert_failure(failure: WorkerFailure, timeout_s: float) -> Exception:
    if failure.timed_out:
        return create_timeout_error(timeout_s)
    return RuntimeError(f"{failure.cause}, {MAX_ATTEMPT_COUNT} times.")


def _print_status(text: str) -> None:
    print(*map(escape_control_characters, text.splitlines()), sep="\n", file=sys.stderr)
