"""The sequential gate of `robotally.run`, which is evaluated after each batch of episodes."""

import math
from dataclasses import dataclass
from pathlib import Path

from robotally.api.result import Result
from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.core.text import format_list
from robotally.stats.noninferiority import FailOn
from robotally.storage.study.schema import Study

_MAX_BATCH_COUNT = 20  # each evaluation reads the run directory
_MIN_BATCH_SIZE = 2  # with one start, `compare` cannot detect that conditions share starts


@dataclass
class RunGate:
    """Stops a study once `compare`'s sequential gate has a status. The fields are its options.

    Attributes:
        result: The comparison of the last evaluation.
    """

    policies: tuple[str, ...]
    not_worse_by: float | str | None
    metric: str | None
    fail_on: FailOn | None
    result: Result | None = None

    def validate_options(self, study: Study) -> None:
        """Raise an `InputError` unless there is a margin, and `policies` are two of `study`'s."""
        if self.not_worse_by is None:
            cause = f"A gate needs {format_option_name('not_worse_by')}."
            raise InputError(cause, "Give a margin, such as 0.05.", code="gate_needs_margin")
        if len(self.policies) != 2 or len({*self.policies} & {*study.policies}) != 2:
            example = format_options(policies=[Placeholder("NEW"), Placeholder("OLD")])
            raise InputError(
                f"A gate needs two policies of the study, which has {format_list(study.policies)}.",
                f"Name the tested one first: {example}.",
                code="gate_needs_policies",
            )

    def evaluate_episodes(self, study: Study, directory: Path, end_index: int) -> bool:
        """Compare the episodes with an index under `end_index`, and return whether to stop."""
        from robotally.api.compare import compare

        self.result = compare(
            directory,
            where={"order": f"<{end_index}"},
            policies=self.policies,
            metric=self.metric,
            sequential=True,
            max_pairs=study.episode_count // len(study.policies),
            not_worse_by=self.not_worse_by,
            fail_on=self.fail_on,
        )
        return bool((self.result["comparison"]["state"] != "continue").all())


def split_episode_indices(study: Study) -> list[range]:
    """Return the episode indices of each batch. A batch has every policy, task and condition."""
    size = max(math.ceil(study.episodes / _MAX_BATCH_COUNT), _MIN_BATCH_SIZE)
    indices = range(study.episodes)
    return [indices[start : start + size] for start in indices[::size]]
