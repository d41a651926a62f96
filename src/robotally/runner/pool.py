"""Distribute jobs among workers, so that a worker's failure neither loses nor duplicates a job."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Protocol

from robotally.core.errors import InputError
from robotally.core.parallel.threads import INTERRUPTIBLE_TIMEOUT_S
from robotally.runner.worker import Worker, WorkerFailure
from robotally_client.rollout.protocol import (
    EpisodeReply,
    EpisodeRequest,
    ErrorReply,
    Reply,
    Request,
    StartReply,
    StartRequest,
)
from robotally_client.rollout.specs import Job, StudySpec

MAX_ATTEMPT_COUNT = 3

type JobResult = tuple[Job, EpisodeReply | WorkerFailure]


class WorkerHandle(Protocol):
    """The asynchronous interface of a local or remote worker."""

    def submit_request(self, request: Request) -> Future[Reply | WorkerFailure]: ...

    def close(self) -> None: ...


class LocalWorkerHandle:
    """The `WorkerHandle` of a process on this machine. The arguments are those of `Worker`."""

    def __init__(self, module_directory: Path, interpreter: str | None) -> None:
        self._worker, self._thread = Worker(module_directory, interpreter), ThreadPoolExecutor(1)

    def submit_request(self, request: Request) -> Future[Reply | WorkerFailure]:
        return self._thread.submit(self._worker.send_request, request)

    def close(self) -> None:
        self._worker.close()
        self._thread.shutdown(wait=False)


class WorkerPool:
    """A worker receives jobs only after its first reply, so no job waits for a worker to start."""

    def __init__(self, study: StudySpec, create_worker: Callable[[], WorkerHandle]) -> None:
        self._study, self._create_worker = study, create_worker
        self._workers: list[WorkerHandle] = []
        self._idle_workers: list[WorkerHandle] = []
        # The job of a StartRequest is None.
        self._pending: dict[Future[Reply | WorkerFailure], tuple[WorkerHandle, Job | None]] = {}
        self._queue: deque[Job] = deque()
        self._failure_counts: Counter[Job | None] = Counter()
        self._task_labels: dict[str, str] = {}

    @property
    def running_jobs(self) -> set[Job]:
        return {job for _, job in self._pending.values() if job is not None}

    def start_workers(self, worker_count: int) -> dict[str, str]:
        """Start workers, wait until one has validated the study, and return the task labels."""
        for _ in range(worker_count):
            self._add_worker()
        while not self._idle_workers:
            self._process_next_reply()
        return self._task_labels

    def run_jobs(
        self, jobs: Iterable[Job], build_fields: Callable[[Job], dict[str, Any]]
    ) -> Iterator[JobResult]:
        """Yield the result of each job once, in the order of completion.

        The result is a `WorkerFailure` if the policy timed out, or if the worker exited in each of
        `MAX_ATTEMPT_COUNT` attempts. `build_fields` returns the initial fields of a job's episode.
        """
        self._queue.extend(jobs)
        result = None
        while result or self._queue or self.running_jobs:
            # Dispatch before yielding, so that workers are busy while the caller writes.
            while self._queue and self._idle_workers:
                worker, job = self._idle_workers.pop(), self._queue.popleft()
                future = worker.submit_request(EpisodeRequest(job, build_fields(job)))
                self._pending[future] = worker, job
            if result:
                yield result
                result = None
            else:
                result = self._process_next_reply()

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _add_worker(self) -> None:
        self._workers.append(worker := self._create_worker())
        self._pending[worker.submit_request(StartRequest(self._study))] = worker, None

    def _process_next_reply(self) -> JobResult | None:
        """Wait for any worker's reply, and return a job's final result if it is one."""
        future = wait(self._pending, INTERRUPTIBLE_TIMEOUT_S, FIRST_COMPLETED).done.pop()
        worker, job = self._pending.pop(future)
        error = future.exception()
        reply = WorkerFailure(f"The worker failed: {error}".strip()) if error else future.result()
        if isinstance(reply, ErrorReply):
            raise InputError(reply.cause, reply.remedy, code=reply.code, values=reply.values)
        if isinstance(reply, WorkerFailure):
            return self._handle_failure(worker, job, reply)
        self._idle_workers.append(worker)
        if isinstance(reply, StartReply):
            self._task_labels, self._failure_counts[None] = reply.task_labels, 0
            return None
        assert job is not None
        return job, reply

    def _handle_failure(
        self, worker: WorkerHandle, job: Job | None, failure: WorkerFailure
    ) -> JobResult | None:
        """Replace `worker`, and either queue `job` again or return its final result."""
        self._workers.remove(worker)
        worker.close()
        self._failure_counts[job] += 1
        can_retry = not failure.timed_out and self._failure_counts[job] < MAX_ATTEMPT_COUNT
        if job is None and not can_retry:
            raise InputError(
                f"No worker could start. {failure.cause.rstrip('.')}.",
                "Each machine needs this version of robotally and the study's imports.",
                code="worker_start_failed",
            )
        self._add_worker()
        if job is None:
            return None
        if can_retry:
            self._queue.appendleft(job)
            return None
        return job, failure
