"""The jobs of a study, and the fields that label their episodes."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from robotally.storage.study.layout_version import (
    LAYOUT_VERSION,
    LAYOUT_VERSION_FIELD,
    uses_metaworld_layout,
)
from robotally.storage.study.schema import Study
from robotally_client.fields import UNNAMED
from robotally_client.rollout.specs import Job


def iter_jobs(study: Study) -> Iterator[Job]:
    """Yield each job. Policies and tasks are slow to load, so they vary slowest."""
    combinations = product(study.policies, study.tasks, range(study.episodes), study.conditions)
    for policy, task, episode_index, condition in combinations:
        yield Job(policy, task, condition, episode_index)


def build_episode_fields(study: Study, task_labels: Mapping[str, str], job: Job) -> dict[str, Any]:
    """Return the fields of `job`'s episode that are known before it runs."""
    environment = study.environment
    default_suite = "metaworld" if environment.kind == "metaworld" else UNNAMED
    fields: dict[str, Any] = {
        "policy": job.policy,
        "suite": environment.suite or default_suite,
        "task": task_labels[job.task],
        "condition": job.condition,
        "episode": str(job.episode_index),
        "order": float(job.episode_index),
    }
    strengths = study.conditions[job.condition].strengths
    if len(strengths) == 1:
        ((name, strength),) = strengths.items()
        fields |= {"perturbation": name, "strength": f"{strength:g}"}
    if uses_metaworld_layout(environment.kind, strengths):
        fields[LAYOUT_VERSION_FIELD] = LAYOUT_VERSION
    serving = study.policies[job.policy].serving
    if latency_ms := strengths.get("latency_ms"):
        # Each latency is a separate serving arrangement, so that throughput is never pooled.
        fields["latency_ms"] = latency_ms
        serving = f"{serving or ''} +{latency_ms:g} ms".lstrip()
    if serving:
        fields["serving"] = serving
    return fields
