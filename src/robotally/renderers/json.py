"""Render a document as strict JSON."""

import msgspec

from robotally.document.model import Document


def render_json(document: Document) -> str:
    """Non-finite numbers become null."""
    method = dict(document.method)
    if document.command is not None:
        method["command"] = document.command
    if document.input_digests is not None:
        method["inputs"] = [digest._asdict() for digest in document.input_digests]
    diagnostics = document.diagnostics
    content = {
        "findings": document.findings,
        "tables": {
            name: msgspec.Raw(frame.write_json()) for name, frame in document.tables.items()
        },
        "notes": [str(diagnostic) for diagnostic in diagnostics],
        "method": method | {"key_columns": document.key_columns, "diagnostics": diagnostics},
    }
    return msgspec.json.encode(content, enc_hook=_encode_object).decode()


def _encode_object(value: object) -> object:
    """Encode NumPy values as Python's, and paths as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
