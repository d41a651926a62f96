"""Validate one table of a study file, with errors that name the table and the key."""

import difflib
from collections.abc import Mapping
from typing import Literal, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo

from robotally.core.errors import InputError
from robotally.core.text import format_list
from robotally.storage.study.schema import RootTable

# msgspec's messages use the vocabulary of JSON.
_TOML_TERMS = {
    "`$.": "`",
    " - at": " at",
    " | null": "",
    "`object`": "a table",
    "Object": "A table",
    "field": "key",
}


def convert_table[Table: msgspec.Struct](table: object, schema: type[Table], name: str) -> Table:
    """Convert the parsed `table` to `schema`. `name` identifies the table in an `InputError`."""
    if isinstance(table, Mapping):
        fields = {field.encode_name: field for field in msgspec.structs.fields(schema)}
        _check_keys(table, fields, name)
        _check_choices(table, fields, name)
    try:
        return msgspec.convert(table, schema, strict=False)
    except msgspec.ValidationError as error:
        detail = str(error)
        for json_term, toml_term in _TOML_TERMS.items():
            detail = detail.replace(json_term, toml_term)
        raise InputError(
            f"In {name}: {detail}.",
            "Correct that value.",
            code="schema_mismatch",
            values={"table": name},
        ) from error


def _check_keys(table: Mapping[str, object], fields: Mapping[str, FieldInfo], name: str) -> None:
    remedy = f"The valid keys are {format_list(fields, 20)}."
    for key in table:
        if key in fields:
            continue
        suggestion = next(iter(difflib.get_close_matches(key.lower(), fields, 1)), None)
        if key in RootTable.__struct_fields__:
            raise InputError(
                f"In {name}: `{key}` is a top-level key.",
                "Move it to the top of the file, before any [table].",
                code="misplaced_key",
                values={"table": name, "key": key},
            )
        raise InputError(
            f"In {name}: unknown key `{key}`.",
            f"Did you mean `{suggestion}`?" if suggestion else remedy,
            code="unknown_key",
            values={"table": name, "key": key, "suggestion": suggestion},
        )
    for key, field in fields.items():
        if field.required and key not in table:
            cause = f"In {name}: the required key `{key}` is missing."
            raise InputError(cause, remedy, code="missing_key", values={"table": name, "key": key})


def _check_choices(table: Mapping[str, object], fields: Mapping[str, FieldInfo], name: str) -> None:
    for key, value in table.items():
        for annotation in (fields[key].type, *get_args(fields[key].type)):
            if get_origin(annotation) is Literal and value not in (choices := get_args(annotation)):
                raise InputError(
                    f"In {name}: invalid {key} {value!r}.",
                    f"Use one of {format_list(choices)}.",
                    code="invalid_choice",
                    values={"table": name, "key": key, "choices": list(choices)},
                )
