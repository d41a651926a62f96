"""Convert the trials of one log to episode records."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC
from pathlib import Path

import msgspec

from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_options
from robotally.readers.formats.inspect_robots.schema import EvalSpec, Log, Scene
from robotally.readers.parsing.json_documents import check_last_line

_OPERATOR_SCORER = "operator"
# In order of precedence.
_SUCCESS_SCORERS = (_OPERATOR_SCORER, "success_at_end", "reached_goal_state", "success")
_ADHOC_TASK = "adhoc"  # the task of every run that was started with only an instruction
_ACTION_FILE = re.compile(r"actions/\w{1,99}/[^/\\\0]{1,200}")


class Trial(msgspec.Struct, gc=False):
    """One episode. Each attribute but `scores` and `action_file` is a column."""

    episode: str
    policy: str
    suite: str
    task: str
    start: str | None
    outcome: str | None
    order: float
    steps: int | None
    step_limit: int | None
    rate_hz: float | None
    instruction: str | None
    termination_reason: str | None
    operator_judgement: str | None
    file: str
    scores: dict[str, float | None]
    action_file: Path | None


def select_success_scorer(log: Log, scorers: Sequence[str]) -> str | None:
    """Return the scorer that defines success. `operator` has precedence if it has any verdict."""
    has_verdict = any(any(scene.operator_judgements) for scene in log.samples)
    candidates = [name for name in _SUCCESS_SCORERS if name in scorers]
    informative = [name for name in candidates if name != _OPERATOR_SCORER or has_verdict]
    return next(iter(informative or candidates), None)


def format_scorer_option() -> str:
    """Spell the option that selects the success scorer."""
    return format_options(map={"outcome": Placeholder("SCORER")})


def iter_trials(path: Path, log: Log, policy: str, scorer: str | None) -> Iterator[Trial]:
    """Yield the trials of `log`, with the outcomes that `scorer` gives."""
    spec, is_adhoc = log.eval, log.eval.task == _ADHOC_TASK
    file, run_id = str(path), f"{spec.created:%Y%m%dT%H%M%S.%f}"
    created_s = spec.created.replace(tzinfo=spec.created.tzinfo or UTC).timestamp()
    # A real robot waits for inference between steps, so its step count does not measure time.
    rate_hz = spec.embodiment_info.control_hz if spec.embodiment_info.is_simulated else None
    trials = ((scene, *trial) for scene in log.samples for trial in enumerate(scene.epochs))
    for index, (scene, epoch, scores) in enumerate(trials):
        termination_reason = _get_item(scene.termination_reasons, epoch)
        if scores:
            outcome = _derive_scored_outcome(path, scene, epoch, scorer)
        else:
            outcome = _derive_unscored_outcome(scene, epoch)
        if (outcome, termination_reason) == ("failure", "max_steps"):
            outcome = "timeout"
        action_file = _find_action_file(path, scene, epoch)
        step_count = scores.get("episode_length")
        if step_count is None and scores and action_file:
            step_count = len(check_last_line(action_file).read_bytes().splitlines()) - 1
        yield Trial(
            episode=f"{run_id}/{scene.scene_id}-e{epoch}",
            policy=policy,
            suite=spec.embodiment,
            task=(is_adhoc and scene.instruction) or spec.task,
            start=None if is_adhoc else _format_start(spec, scene, epoch),
            outcome=outcome,
            order=created_s + index / 1000,
            steps=int(step_count) if step_count is not None and 0 <= step_count < 2**40 else None,
            step_limit=spec.max_steps,
            rate_hz=rate_hz or None,
            instruction=scene.instruction,
            termination_reason=termination_reason,
            operator_judgement=_get_item(scene.operator_judgements, epoch),
            file=file,
            scores=scores,
            action_file=action_file,
        )


def _format_start(spec: EvalSpec, scene: Scene, epoch: int) -> str:
    """inspect-robots derives a trial's seed from the run's seed, the scene and the epoch."""
    if spec.embodiment_info.is_seedable:
        return f"{scene.scene_id}/seed{spec.seed}/e{epoch}"
    return scene.scene_id


def _derive_scored_outcome(path: Path, scene: Scene, epoch: int, scorer: str | None) -> str | None:
    score = scene.epochs[epoch].get(scorer or "")
    lacks_verdict = scene.operator_judgements[epoch : epoch + 1] == [None]
    if score is None or (scorer == _OPERATOR_SCORER and lacks_verdict):
        return None
    if score not in (0, 1):
        raise InputError(
            f"A success score must be 0 or 1, but {scorer} is {score:g} in scene {scene.scene_id}.",
            f"Select the success scorer with {format_scorer_option()}.",
            path,
            code="non_binary_success",
            values={"scorer": scorer, "value": score},
        )
    return "success" if score else "failure"


def _derive_unscored_outcome(scene: Scene, epoch: int) -> str | None:
    """A cancellation or a safety abort ends the run, so it applies to a scene's last trial."""
    if epoch == len(scene.epochs) - 1:
        if scene.status == "cancelled":
            return None
        if (scene.error or "").startswith("SafetyAbort"):
            return "safety_stop"
    return "error"


def _find_action_file(log_path: Path, scene: Scene, epoch: int) -> Path | None:
    relative_path = (_get_item(scene.trial_metadata, epoch) or {}).get("actions")
    if not isinstance(relative_path, str) or not _ACTION_FILE.fullmatch(relative_path):
        return None
    path = log_path.parent / relative_path
    return path if path.is_file() else None


def _get_item[T](values: Sequence[T], index: int) -> T | None:
    return values[index] if index < len(values) else None
