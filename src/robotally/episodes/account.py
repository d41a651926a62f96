"""What `read` used, and what it did not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from robotally.core.text import format_count, format_list

_MAX_LISTED_NAMES = 30


@dataclass(frozen=True)
class Unused:
    """Parts of one input that contribute nothing to the episodes, for one reason.

    Attributes:
        kind: What was not used.
        file: The file that is, or that contains, the unused part.
        names: The worksheet names, column names or row numbers; empty for a whole file.
        code: A stable snake_case identifier of the reason.
        reason: A phrase such as "a total of other rows".
        worksheet: The worksheet that contains the rows or columns, if the workbook has several.
    """

    kind: Literal["file", "worksheet", "column", "row"]
    file: str
    names: tuple[str, ...]
    code: str
    reason: str
    worksheet: str = ""

    def __str__(self) -> str:
        location = f"{self.file} ({self.worksheet})" if self.worksheet else self.file
        if not self.names:
            return f"{location}: {self.reason}"
        names = self.names if self.kind == "row" else map(repr, self.names)
        kind = self.kind + "s" * (len(self.names) > 1)
        return f"{location}, {kind} {format_list(names, _MAX_LISTED_NAMES)}: {self.reason}"


@dataclass(frozen=True)
class Account:
    """The totals of one call of `read`, before `where` is applied.

    Attributes:
        row_count: The data rows of plain tables; 0 if the inputs include another format.
        episode_count: The episodes that resulted.
        policy_count: Their distinct policies.
        unused: Every file, worksheet, column and non-blank row that was not used.
    """

    row_count: int = 0
    episode_count: int = 0
    policy_count: int = 0
    unused: Sequence[Unused] = ()

    @property
    def summary(self) -> str:
        """A phrase such as "40 rows as 40 episodes of 2 policies"."""
        rows = f"{format_count(self.row_count, 'row')} as " if self.row_count else ""
        policies = format_count(self.policy_count, "policy", "policies")
        return f"{rows}{format_count(self.episode_count, 'episode')} of {policies}"
