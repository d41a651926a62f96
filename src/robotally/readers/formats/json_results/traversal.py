"""Collect the episodes of a nested JSON document, with the labels of the objects around them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from robotally.core.errors import InputError
from robotally.core.text import format_list
from robotally.episodes.columns import normalize_column_name
from robotally.episodes.fields import LABELS
from robotally.readers.formats.json_results.records import (
    STEP_KEY,
    Record,
    is_scalar,
    parse_counts,
    parse_episode,
    parse_flag_columns,
)
from robotally.readers.parsing.headers import resolve_field_name

MAX_DEPTH = 32
GROUP = "group"  # the column for a level of nesting whose meaning is unknown

_INHERITED_FIELDS = (*LABELS, "variant", "step_limit")
_EPISODE_LIST_KEYS = (
    "episodes",
    "rollouts",
    "trials",
    "per_episode",
    "episode_results",
    "per_task",
)
_SETTINGS_KEYS = ("config", "args", "meta", "metadata", "settings", "params")
# Keys that structure a document, and label nothing.
_CONTAINER_KEY = re.compile(
    r"(?:(?:all|per|by|raw|eval|detailed|individual)_)?"
    r"(?:(?:episode|rollout|trial|run|task|suite|seed|record|result|detail|metric|data)s?_?){1,2}"
)
# Keys of totals and of subsets, which repeat the episodes, and of training data.
_REPEATED_KEY = re.compile(
    r"(?:overall|totals?|all|summary|aggregated?|average|avg|mean|best|worst|last|latest|fail|failed"
    r"|failures?|success|successes|successful|examples?|samples?|train|training|demos?)"
    r"(?:_(?:episodes?|cases?|rollouts?|trials?|runs?|stats|summary|rate))?"
)
_FIELD_BY_PARENT_KEY = re.compile(
    r"(?:per_|by_|results_by_)?(?:(?P<task>task)|(?P<suite>suite)|(?P<condition>condition|perturbation)"
    r"|(?P<policy>policy|policie|model|method)|(?P<seed>seed)|(?P<episode>episode|rollout|trial))"
    r"s?(?:_(?:results?|stats|metrics|details))?"
)
_FIELD_BY_KEY = re.compile(
    r"(?P<suite>libero_(?:spatial|object|goal|10|90))|(?P<task>task_?\d+)|(?P<seed>seed_?\d+)"
    r"|(?P<episode>(?:episode|ep|rollout|trial)_?\d+)"
)


@dataclass
class Collector:
    """Finds either the episodes or the counts in the document of `path`."""

    path: Path
    wants_counts: bool = False
    # Keys that hold a subset or a second copy of the episodes.
    skipped_keys: list[str] = field(default_factory=list)

    def collect_records(self, node: object, key: str = "", depth: int = 0) -> list[Record]:
        """Return the records in `node`, which is the value of the normalized `key`."""
        if depth > MAX_DEPTH:
            return []
        if isinstance(node, list):
            return self._collect_list(node, key, depth)
        if isinstance(node, dict):
            return self._collect_object(node, key, depth)
        return []

    def _collect_object(self, node: Mapping[str, Any], key: str, depth: int) -> list[Record]:
        episode = None if self.wants_counts else parse_episode(node)
        children = {}
        for child_key, child in node.items():
            if not isinstance(child, list | dict):
                continue
            name = normalize_column_name(child_key)
            # An object with its own outcome has episodes only in a list such as `episodes`.
            if STEP_KEY.fullmatch(name) or (episode and not _has_episode_list({name: child})):
                continue
            if records := self.collect_records(child, name, depth + 1):
                children[child_key] = records
        if self.wants_counts:
            self._check_counts(list(node.values()), [node[child_key] for child_key in children])
        elif any(_is_episode(node[child_key]) for child_key in children):
            for child_key in node.keys() - children.keys():
                is_episode = (
                    _match_field(_FIELD_BY_KEY, normalize_column_name(child_key)) == "episode"
                )
                if (is_episode or child_key.isdigit()) and (
                    kept := _keep_unlabelled(node[child_key])
                ):
                    children[child_key] = kept
            children = {
                child_key: children[child_key] for child_key in node if child_key in children
            }
        records = self._merge_children(children, key) if children else []
        if not records and episode:
            return [episode]
        if not records and self.wants_counts:
            records = [counts] if (counts := parse_counts(node)) else []
        elif not records:
            records = parse_flag_columns(node)
        labels = _extract_labels(node) if records else {}
        return [labels | record for record in records] if labels else records

    def _collect_list(self, items: Sequence[Any], key: str, depth: int) -> list[Record]:
        groups = [self.collect_records(item, "", depth + 1) for item in items]
        if not any(groups):
            return []
        if not self.wants_counts and any(_is_episode(item) for item in items[:100]):
            # An episode that raised an error often has no outcome. It must not be dropped.
            return [
                record
                for item, group in zip(items, groups, strict=True)
                for record in group or _keep_unlabelled(item)
            ]
        members = [(item, group) for item, group in zip(items, groups, strict=True) if group]
        if self.wants_counts:
            self._check_counts(items, [item for item, _ in members])
        cells = {_get_cell(group[0]) for _, group in members}
        if len(cells) < len(members):
            field_name = _match_field(_FIELD_BY_PARENT_KEY, key)
            names = _name_items([item for item, _ in members])
            return _label_groups(dict(zip(names, (g for _, g in members), strict=True)), field_name)
        return [record for _, group in members for record in group]

    def _check_counts(self, siblings: Sequence[Any], counted: Sequence[Any]) -> None:
        """An object like those that have counts must not be dropped silently."""
        key_sets = {
            frozenset(node) for node in counted if isinstance(node, dict) and parse_counts(node)
        }
        for node in siblings if key_sets else ():
            if isinstance(node, dict) and frozenset(node) in key_sets and not parse_counts(node):
                raise InputError(
                    f"The object {str(node)[:200]} has no valid counts of successes and trials.",
                    "Give both as whole numbers.",
                    self.path,
                    code="invalid_counts",
                )

    def _merge_children(self, children: dict[str, list[Record]], key: str) -> list[Record]:
        names = {child_key: normalize_column_name(child_key) for child_key in children}
        containers = [k for k in children if _CONTAINER_KEY.fullmatch(names[k])]
        if self.wants_counts and "success" in children:  # the other counts are of stages
            containers = ["success"]
        kept = containers or [k for k in children if not _REPEATED_KEY.fullmatch(names[k])]
        if not kept and self.wants_counts and len(children) == 1:
            return next(iter(children.values()))  # the file has only a total
        if not containers and {"failures", "successes"} == {*names.values()}:
            return [record for records in children.values() for record in records]
        self.skipped_keys += [k for k in children if k not in kept]
        if containers:
            return self._select_container({k: children[k] for k in containers})
        if not kept:
            return []
        field_name = _match_field(_FIELD_BY_PARENT_KEY, key)
        if not field_name:
            fields = {_match_field(_FIELD_BY_KEY, names[k]) for k in kept}
            field_name = fields.pop() if len(fields) == 1 else None
        groups = {k: children[k] for k in kept}
        is_distinguished = len({_get_cell(g[0]) for g in groups.values()}) == len(groups)
        if not field_name and is_distinguished:
            return [record for records in groups.values() for record in records]
        return _label_groups(groups, field_name)

    def _select_container(self, containers: dict[str, list[Record]]) -> list[Record]:
        """Several containers must hold the same episodes; use the one with the most detail."""
        if len(set(map(_count_records, containers.values()))) > 1:
            raise InputError(
                f"The keys {format_list(map(repr, containers))} hold different results.",
                "Remove all but one from the file.",
                self.path,
                code="ambiguous_containers",
            )
        best = max(containers, key=lambda k: (len(containers[k]), len(containers[k][0])))
        self.skipped_keys += [k for k in containers if k != best]
        return containers[best]


def _label_groups(groups: Mapping[str, list[Record]], field_name: str | None) -> list[Record]:
    records = []
    for name, group in groups.items():
        for record in group:
            if field_name is None or (field_name == "episode" and len(group) > 1):
                nested_name = f"{name}/{record[GROUP]}" if GROUP in record else name
                records.append(record | {GROUP: nested_name})
            elif field_name in record and len(groups) > 1 and field_name != "episode":
                # The key is unique, while the record's own value need not be.
                records.append(record | {field_name: name, f"own_{field_name}": record[field_name]})
            else:
                records.append({field_name: name} | record)
    return records


def _name_items(items: Sequence[Any]) -> list[str]:
    """Name each item by the first setting that distinguishes all of them, else by its index."""
    objects = [item if isinstance(item, dict) else {} for item in items]
    keys = sorted(objects[0], key=lambda key: key not in ("name", "label", "id"))
    for key in keys:
        values = [item.get(key) for item in objects]
        is_result = re.search("succ|rate|mean|avg|time", key.lower())
        if (
            not is_result
            and all(map(is_scalar, values))
            and len({*map(str, values)}) == len(values)
        ):
            return [value if isinstance(value, str) else f"{key}={value}" for value in values]
    return [str(index) for index in range(len(items))]


def _extract_labels(node: Mapping[str, Any]) -> Record:
    """Return the values of `node` that apply to every episode under it."""
    labels: Record = {}
    for source in (*(node.get(key) for key in _SETTINGS_KEYS), node):
        if isinstance(source, dict):
            labels |= {
                key: value
                for key, value in source.items()
                if is_scalar(value)
                and not isinstance(value, bool)
                and (key == "seed" or resolve_field_name(key) in _INHERITED_FIELDS)
            }
    if "seed" in labels:
        labels["run_seed"] = labels.pop("seed")
    return labels


def _get_cell(record: Record) -> tuple[object, ...]:
    return tuple(
        (key, value)
        for key, value in record.items()
        if key in (GROUP, "run_seed") or resolve_field_name(key) in LABELS
    )


def _keep_unlabelled(item: object) -> list[Record]:
    if not isinstance(item, dict):
        return []
    return [{key: value for key, value in item.items() if is_scalar(value)}]


def _count_records(records: Sequence[Record]) -> tuple[int, int]:
    successes = sum(
        record.get("success") is True or record.get("successes", 0) for record in records
    )
    return successes, sum(record.get("trials", 1) for record in records)


def _is_episode(item: object) -> bool:
    return isinstance(item, dict) and bool(parse_episode(item)) and not _has_episode_list(item)


def _has_episode_list(node: Mapping[str, Any], depth: int = 1) -> bool:
    return any(
        (isinstance(value, list) and key in _EPISODE_LIST_KEYS)
        or (isinstance(value, dict) and depth > 0 and _has_episode_list(value, depth - 1))
        for key, value in node.items()
    )


def _match_field(pattern: re.Pattern[str], key: str) -> str | None:
    match = pattern.fullmatch(key)
    return match.lastgroup if match else None
