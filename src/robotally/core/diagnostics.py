"""Notes and warnings that accompany a result, and the reasons for excluding episodes."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

type Severity = Literal["note", "warning"]


@dataclass(frozen=True)
class Diagnostic:
    """One note or warning. Programs read `code` and `values`; nothing parses `message`.

    Attributes:
        code: A stable snake_case identifier of the kind of diagnostic.
        message: Complete sentences, with no "Warning:" prefix.
        severity: A warning is shown beside the findings; a note is shown with the limits.
        values: The JSON values that `message` mentions, by name.
        file: The file that the diagnostic refers to, if any. `message` names it too.
        row: The 1-based row in `file`.
    """

    code: str
    message: str
    _: KW_ONLY
    severity: Severity = "note"
    values: Mapping[str, Any] = field(default_factory=dict, compare=False)
    file: str | Path | None = field(default=None, compare=False)
    row: int | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"Warning: {self.message}" if self.severity == "warning" else self.message

    def add_prefix(self, prefix: str) -> Self:
        """Return this diagnostic with `prefix` before its message."""
        return replace(self, message=prefix + self.message)


class ExclusionReason(NamedTuple):
    """Why episodes are left out of a result."""

    code: str  # a stable snake_case identifier
    description: str  # follows a count: "12 of other policies"
