"""The keys of an inspect-robots log that are read."""

from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from robotally.core.versions import check_format_version
from robotally.readers.parsing.json_documents import Count, convert_document, load_json

FORMAT = "inspect-robots log"
MAX_VERSION = 1


class EmbodimentInfo(msgspec.Struct):
    control_hz: float | None = None
    is_simulated: bool = False
    capabilities: list[str] | None = None

    @property
    def is_seedable(self) -> bool:
        """Whether a trial's seed determines its initial state."""
        return self.is_simulated if self.capabilities is None else "seedable" in self.capabilities


class EvalSpec(msgspec.Struct):
    task: str
    policy: str
    embodiment: str
    created: datetime
    embodiment_info: EmbodimentInfo = msgspec.field(default_factory=EmbodimentInfo)
    policy_config: dict[str, Any] = {}
    policy_checkpoint: str | None = None
    seed: int | None = None
    max_steps: Count | None = None


class Scene(msgspec.Struct):
    """Each list has one item for each trial. Older logs have only `epochs`."""

    scene_id: str
    status: str
    epochs: list[dict[str, float | None]] = []
    error: str | None = None
    instruction: str | None = None
    operator_judgements: list[str | None] = []
    termination_reasons: list[str | None] = []
    trial_metadata: list[dict[str, Any]] = []


class Log(msgspec.Struct):
    status: str
    eval: EvalSpec
    samples: list[Scene]
    error: str | None = None
    version: int = MAX_VERSION

    def list_scorers(self) -> list[str]:
        """Return the sorted names of the scorers of all trials."""
        return sorted({name for scene in self.samples for trial in scene.epochs for name in trial})


def read_log(path: Path) -> Log:
    """Read and validate the log `path`."""
    document = load_json(path, object)
    if isinstance(document, dict):
        check_format_version(FORMAT, document.get("version"), MAX_VERSION, path)
    return convert_document(document, Log, path)
