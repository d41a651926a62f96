"""What the names of two tables say about one being a copy of the other."""

import re
from enum import IntEnum
from functools import cache

from robotally.readers.normalization.tables import Origin

_COPY_MARK = re.compile(
    r"^(?:copy|kopie|backup|copie)[ _-]+(?:of|von|de)?[ _-]*"
    r"|[ ._(-]+(?:copy|kopie|copie|copia|backup|bak|duplicate|conflicted copy.*)\)?"
    r"(?:[ _-]?\(?[\d_-]+\)?)?$"
    r"|\s*\(\d+\)$"
)
_VERSION_MARK = re.compile(
    r"(?:[ ._-]+(?:old|new|final|latest|orig(?:inal)?|prev(?:ious)?|export(?:ed)?|clean(?:ed)?"
    r"|edit(?:ed)?|fixed|updated|sorted|draft|partial|snapshot|autosave|v\d+))+$"
)
_BACKUP_DIRECTORY = re.compile(
    r"(?:.*[ ._-])?(?:backups?|bak|copy|archived?|exports?)(?:[ ._-].*)?"
)
_UNION = re.compile(
    r"(?:\w+[ _-])?(?:all|combined|merged|master|everything|gesamt)"
    r"(?:[ _-]?(?:runs|results|data|trials|episodes|rollouts|policies|models|tasks|days|sheet))?"
)


class NameEvidence(IntEnum):
    """How strongly two names suggest the same content."""

    NONE = 0
    VERSION = 1  # runs_old.csv, which may also be an earlier experiment
    COPY = 2  # "runs - Copy.csv", backup/runs.csv, or runs.csv beside runs.xlsx


def compare_names(first: Origin, second: Origin) -> NameEvidence:
    """Return what the paths and worksheet names of two tables suggest."""
    if (first.path, first.worksheet) == (second.path, second.worksheet):
        return NameEvidence.NONE  # two tables of one document
    if first.path == second.path:
        return _compare_stems(first.worksheet, second.worksheet)
    evidence = _compare_stems(first.path.stem, second.path.stem)
    if first.worksheet and second.worksheet and first.worksheet != second.worksheet:
        return NameEvidence.NONE
    if first.worksheet != second.worksheet:  # the export of one worksheet, or of another one
        worksheet, file = (first, second) if first.worksheet else (second, first)
        is_export = file.path.stem.casefold().endswith(worksheet.worksheet.casefold())
        evidence = NameEvidence.COPY if is_export else min(evidence, NameEvidence.VERSION)
    if first.directory == second.directory:
        return evidence
    if _is_in_backup_directory(first, second) or _is_in_backup_directory(second, first):
        return evidence
    are_siblings = first.directory.parent == second.directory.parent
    directories = (
        _compare_stems(first.directory.name, second.directory.name)
        if are_siblings
        else NameEvidence.NONE
    )
    return min(evidence, directories)


def is_marked_as_copy(origin: Origin, other: Origin) -> bool:
    """Return whether the name of `origin` says that it is the copy, and `other` the original."""
    pairs = [
        (origin.path.stem, other.path.stem),
        (origin.worksheet, other.worksheet),
        (origin.directory.name, other.directory.name),
    ]
    is_marked = any(
        a != b and _COPY_MARK.search(a.casefold()) and not _COPY_MARK.search(b.casefold())
        for a, b in pairs
    )
    return is_marked or _is_in_backup_directory(origin, other)


def is_named_as_union(origin: Origin) -> bool:
    """Return whether `origin` is called All, combined or similar."""
    return _UNION.fullmatch(origin.name.casefold()) is not None


def is_part_of_union(part: Origin, union: Origin) -> bool:
    """Return whether `union` is named as a union, and `part` lies beside or below it."""
    return is_named_as_union(union) and part.directory.is_relative_to(union.directory)


@cache
def strip_marks(stem: str) -> str:
    """Return `stem` without the marks of a copy or a version."""
    return _VERSION_MARK.sub("", _COPY_MARK.sub("", stem.casefold()))


def _compare_stems(first: str, second: str) -> NameEvidence:
    first, second = first.casefold(), second.casefold()
    if (
        first == _COPY_MARK.sub("", second)
        or second == _COPY_MARK.sub("", first)
        or first == second
    ):
        return NameEvidence.COPY
    return NameEvidence.VERSION if strip_marks(first) == strip_marks(second) else NameEvidence.NONE


def _is_in_backup_directory(origin: Origin, other: Origin) -> bool:
    own_parts = set(origin.directory.parts) - set(other.directory.parts)
    is_below = origin.directory.is_relative_to(other.directory)
    return any(
        _BACKUP_DIRECTORY.fullmatch(p.casefold()) or (is_below and p == "old") for p in own_parts
    )
