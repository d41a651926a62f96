"""Read and write the manifest of a Parquet store."""

from pathlib import Path

import msgspec
import numpy as np

from robotally.core.versions import check_format_version
from robotally.storage.store.migration import ManifestV1, migrate_manifest_v1
from robotally.storage.store.schema import STORE_VERSION, Manifest
from robotally_client.recording.log_format import STORE_MANIFEST_NAME, create_corruption_error


class _VersionHeader(msgspec.Struct):
    version: int


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest of the store in `directory`, migrated to the current schema.

    Raises:
        InputError: The manifest is corrupt, or its version is unsupported.
    """
    file = directory / STORE_MANIFEST_NAME
    content = file.read_bytes()
    try:
        version = msgspec.json.decode(content, type=_VersionHeader).version
        check_format_version("store", version, STORE_VERSION, file)
        if version < 1:
            raise create_corruption_error(file, f"its version is {version}")
        if version == 1:
            manifest = migrate_manifest_v1(msgspec.json.decode(content, type=ManifestV1))
        else:
            manifest = msgspec.json.decode(content, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise create_corruption_error(file, str(error)) from error
    if not manifest.sources or any(Path(entry.name).name != entry.name for entry in manifest.files):
        raise create_corruption_error(file, "it does not list the files of its directory")
    return manifest


def write_manifest(directory: Path, manifest: Manifest) -> None:
    """Write `manifest` to `directory` as indented JSON."""
    content = msgspec.json.encode(manifest, enc_hook=_convert_diagnostic_value)
    (directory / STORE_MANIFEST_NAME).write_bytes(msgspec.json.format(content) + b"\n")


def _convert_diagnostic_value(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else str(value)
