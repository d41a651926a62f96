"""One benchmark entry of a vla-eval run, independent of the files that it was read from."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.readers.parsing.json_documents import Count

# Yields the steps at each location as JSON Lines; only the first step if the flag is true.
type StepFetcher = Callable[[Sequence[Any], bool], Iterator[bytes]]

# robotally's plug-in stores a field's value before any action on step 0, with this prefix.
INITIAL_PREFIX = "initial_"


class Config(msgspec.Struct):
    """The configuration of one benchmark entry."""

    benchmark: str = ""  # "module:Class"
    name: str | None = None
    episodes_per_task: Count | None = None
    max_steps: Count | None = None
    throughput_mode: bool = False
    params: dict[str, Any] | None = None
    recording: dict[str, Any] | None = None


class ServerInfo(msgspec.Struct):
    model_server: str | None = None


class Header(msgspec.Struct, kw_only=True):
    """The keys that a recording's metadata and an aggregate's top level have in common."""

    benchmark: str  # the entry's name
    mode: str | None = None
    config: Config = msgspec.field(default_factory=Config)
    server_info: ServerInfo | None = None

    @property
    def params(self) -> dict[str, Any]:
        return self.config.params or {}

    @property
    def model_server(self) -> str | None:
        return self.server_info.model_server if self.server_info else None

    @property
    def safe_name(self) -> str:
        """The entry's name as it appears in file names."""
        return re.sub(r"[^\w\-.]", "_", self.benchmark)[:96]


class Episode(msgspec.Struct, gc=False):
    task: str
    number: int
    status: str | None  # success, fail or error; None if the benchmark has no success metric
    step_count: int | None = None
    context: dict[str, Any] = {}  # the benchmark's description of the task
    results: dict[str, Any] = {}  # the metrics, elapsed_sec and failure_reason
    uid: object = None  # equal for the same episode in another file
    step_location: Any = None  # the argument of `Run.fetch_steps`; None if there are no steps


@dataclass(eq=False)
class Run:
    path: Path
    format: str
    header: Header
    episodes: list[Episode]
    fetch_steps: StepFetcher
    directory: Path
    files: list[Path] = field(default_factory=list)
    superseded_episodes: list[Episode] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    is_unfinished: bool = False
    shard: tuple[int, int] | None = None  # the shard's index, and the shard count

    @property
    def is_libero(self) -> bool:
        suite = self.episodes[0].context.get("suite") or self.header.params.get("suite")
        return "libero" in f"{self.header.config.benchmark} {suite}".lower()

    def get_step_file(self, episode: Episode) -> Path:
        """Return the file that contains the steps of `episode`."""
        return episode.step_location if isinstance(episode.step_location, Path) else self.path

    def add_diagnostic(self, code: str, message: str, **values: Any) -> None:
        """Append a note that refers to the run's file."""
        self.diagnostics.append(Diagnostic(code, message, values=values, file=self.path))

    def build_empty_error(self) -> InputError:
        """Return the error for a run without episodes."""
        cause = f"This {self.format} has no episodes."
        return InputError(cause, "Remove it from the input.", self.path, code="no_episodes")


def derive_status(metrics: dict[str, Any], failure_reason: str | None) -> str | None:
    """Return an episode's status. Every `failure_reason`, including "timeout", is an error."""
    if failure_reason:
        return "error"
    success = metrics.get("success")
    if success not in (True, False):
        return None
    return "success" if success else "fail"
