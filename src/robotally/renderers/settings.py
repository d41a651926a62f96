"""The `method` of a document and of its sections, as names and text."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from robotally.document.model import Document

_MAX_LIST_LENGTH = 20
_RENDERED_ELSEWHERE = ("analysis", "analyses", "not_run", "read")
_SHARED_BY_SECTIONS = ("robotally", "sources", "episodes_read")


class SettingsGroup(NamedTuple):
    """The settings of a document or of one section."""

    name: str
    title: str
    entries: list[tuple[str, str]]


def iter_settings(document: Document) -> Iterator[SettingsGroup]:
    """Yield the settings of `document`, then those of each section of a report."""
    entries = _format_entries(document.method, _RENDERED_ELSEWHERE)
    yield SettingsGroup(document.name, document.title, entries)
    for section in document.sections if document.is_composite else ():
        entries = _format_entries(section.method, _RENDERED_ELSEWHERE + _SHARED_BY_SECTIONS)
        yield SettingsGroup(section.name, section.title, entries)


def _format_entries(method: Mapping[str, Any], omitted: tuple[str, ...]) -> list[tuple[str, str]]:
    entries = ((name, _format_setting(value)) for name, value in method.items())
    return [(name, text) for name, text in entries if text and name not in omitted]


def _format_setting(value: Any) -> str:
    match value:
        case Mapping():
            return ", ".join(f"{name}: {text}" for name, text in _format_entries(value, ()))
        case list() | tuple():
            texts = [_format_setting(item) for item in value[:_MAX_LIST_LENGTH]]
            if len(value) > _MAX_LIST_LENGTH:
                texts.append(f"and {len(value) - _MAX_LIST_LENGTH:,} more")
            return "; ".join(texts)
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.6g}"
    return "" if value is None else str(value)
