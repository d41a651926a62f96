"""Migrate the manifest of a version 1 store in memory. The files on disk are not changed."""

from robotally.storage.store.schema import (
    BaseManifest,
    Manifest,
    StoredDiagnostic,
    StoredExclusion,
)

_WARNING_PREFIX = "Warning: "
# The descriptions that version 1 can hold, except those with a variable file name.
_CODE_BY_DESCRIPTION = {
    "by --where": "filtered",
    "counted again in a summary": "summary_duplicate",
    "discarded by the operator": "discarded",
    "dropped in edits.jsonl": "dropped_by_edit",
    "given twice, and counted once": "duplicate",
    "interrupted": "interrupted",
    "not listed in meta/episodes": "not_in_index",
    "not yet confirmed at the station": "station_unconfirmed",
    "superseded by a rerun": "superseded_by_rerun",
    "unfinished": "unfinished",
    "voided at the station": "station_voided",
    "voided in fieldtrial": "voided_in_fieldtrial",
}


class ManifestV1(BaseManifest):
    """Version 1 holds sentences without codes."""

    excluded: dict[str, int]
    notes: list[str]


def migrate_manifest_v1(manifest: ManifestV1) -> Manifest:
    """Convert the notes to diagnostics, and give each exclusion reason a code."""
    exclusions = [
        StoredExclusion(_CODE_BY_DESCRIPTION.get(text, "stored_exclusion"), text, count)
        for text, count in manifest.excluded.items()
    ]
    diagnostics = [
        StoredDiagnostic(
            "stored_note",
            note.removeprefix(_WARNING_PREFIX),
            "warning" if note.startswith(_WARNING_PREFIX) else "note",
        )
        for note in manifest.notes
    ]
    return Manifest(
        manifest.version,
        manifest.episode_file,
        manifest.event_file,
        manifest.sources,
        exclusions,
        diagnostics,
    )
