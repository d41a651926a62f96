"""Workers on a Ray cluster. Modules and episodes travel through Ray, so no disk is shared."""

from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.runner.interpreter import find_interpreter
from robotally.runner.worker import Worker, WorkerFailure, create_temporary_directory
from robotally.storage.study.schema import Study
from robotally_client.rollout.protocol import ErrorReply, Reply, Request


class RayWorkerHandle:
    """The `WorkerHandle` of one Ray actor. `modules` is the result of `read_study_modules`."""

    def __init__(
        self, ray: Any, study: Study, study_directory: Path, modules: Mapping[str, bytes]
    ) -> None:
        self._ray = ray
        actor_class = ray.remote(num_cpus=1, num_gpus=study.ray_gpus)(_WorkerActor)
        self._actor = actor_class.remote(study.python, study_directory, modules)

    def submit_request(self, request: Request) -> Future[Reply | WorkerFailure]:
        future: Future[Reply | WorkerFailure] = self._actor.send_request.remote(request).future()
        return future

    def close(self) -> None:
        self._ray.wait([self._actor.close.remote()], timeout=0.5)
        self._ray.kill(self._actor)


class _WorkerActor:
    """Runs under Ray's own interpreter, and starts the worker as a child process."""

    def __init__(
        self, python: str | None, study_directory: Path, modules: Mapping[str, bytes]
    ) -> None:
        self._python, self._study_directory = python, study_directory
        self._temporary_directory = create_temporary_directory()
        self._module_directory = Path(self._temporary_directory.name)
        for name, source in modules.items():
            (self._module_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (self._module_directory / name).write_bytes(source)
        self._worker: Worker | None = None

    def send_request(self, request: Request) -> Reply | WorkerFailure:
        if self._worker is None:
            try:
                interpreter = find_interpreter(self._python, self._study_directory)
            except InputError as error:
                cause = f"On a Ray node: {error.cause}"
                return ErrorReply(cause, error.remedy, error.code, error.values)
            self._worker = Worker(self._module_directory, interpreter)
        return self._worker.send_request(request)

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
        self._temporary_directory.cleanup()


def read_study_modules(study: Study, directory: Path) -> dict[str, bytes]:
    """Return the Python files in `directory` and in its packages that `study` imports, by path."""
    import_paths = [str(policy.import_path) for policy in study.policies.values()]
    import_paths += [str(task.id) for task in study.tasks.values()]
    packages = {path.replace(":", ".").split(".")[0] for path in import_paths if ":" in path}
    files = [*directory.glob("*.py")]
    for package in filter(str.isidentifier, packages):
        files += (directory / package).rglob("*.py")
    return {file.relative_to(directory).as_posix(): file.read_bytes() for file in files}


def count_worker_slots(resources: Mapping[str, float], gpus_per_worker: float) -> int:
    """Return the number of workers that fit in the cluster's `resources`."""
    slot_count = resources.get("CPU", 0)
    if gpus_per_worker:
        slot_count = min(slot_count, resources.get("GPU", 0) / gpus_per_worker)
    if slot_count < 1:
        raise InputError(
            "The Ray cluster has too few resources for one worker.",
            f"Add a node, or set {format_option_name('workers')} to wait for one.",
            code="insufficient_ray_resources",
        )
    return int(slot_count)
