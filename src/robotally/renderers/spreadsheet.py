"""Render tables at full precision as CSV and XLSX. A label never becomes a formula."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from robotally.core.errors import InputError
from robotally.document.model import Document
from robotally.renderers.settings import iter_settings

_MAX_ROW_COUNT = 1_048_575  # Excel's limit, less the header
_FORMULA_PATTERN = r"^\s*[=+\-@]"
_NUMBER_PATTERN = r"^[+-]?\d*\.?\d+$"


def render_csv(table: pl.DataFrame) -> bytes:
    """Prefix text that a spreadsheet would evaluate with an apostrophe."""
    headers = pl.DataFrame({"name": table.columns}).select(_escape_formula(pl.col("name")))["name"]
    table = table.with_columns(_escape_formula(pl.col(pl.String)))
    text = table.rename(dict(zip(table.columns, headers, strict=True))).write_csv()
    # Without a byte order mark, Excel decodes UTF-8 with the local code page.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def render_workbook(document: Document) -> bytes:
    """Write a worksheet of findings, notes and methods, then a worksheet for each table."""
    import xlsxwriter

    about_rows = [
        *([("read", document.summary)] if document.summary else []),
        *(("finding", text) for text in document.findings),
        *(("note", str(diagnostic)) for diagnostic in document.diagnostics),
        *(("methods", text) for text in document.methods_paragraphs),
        *([("command", document.command)] if document.command else []),
        *(("input", f"{path}, SHA-256 {sha256}") for path, sha256 in document.input_digests or ()),
        *(
            (group.name, f"{name}: {text}")
            for group in iter_settings(document)
            for name, text in group.entries
        ),
    ]
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        workbook.set_properties({"author": "robotally"})  # so that readers skip it
        header_format = workbook.add_format({"bold": True, "bottom": 1})
        worksheet = workbook.add_worksheet("about")
        worksheet.set_column(0, 0, 14)
        worksheet.set_column(1, 1, 120, workbook.add_format({"text_wrap": True}))
        _write_rows(worksheet, ["kind", "text"], about_rows, header_format)
        for name, table in document.tables.items():
            if table.height > _MAX_ROW_COUNT:
                raise InputError(
                    f"The table {name} has {table.height:,} rows; a worksheet holds at most "
                    f"{_MAX_ROW_COUNT:,}.",
                    "Write it as '{name}.csv' or as JSON.",
                    code="too_many_rows",
                )
            worksheet = workbook.add_worksheet(name)
            for index, column in enumerate(table.head(100)):
                texts = [column.name, *(value for value in column if isinstance(value, str))]
                worksheet.set_column(index, index, min(50, max(8, *map(len, texts)) + 3))
            worksheet.autofilter(0, 0, table.height, max(table.width - 1, 0))
            _write_rows(worksheet, table.columns, table.iter_rows(), header_format)
    return content.getvalue()


def _escape_formula(text: pl.Expr) -> pl.Expr:
    is_formula = text.str.contains(_FORMULA_PATTERN) & ~text.str.contains(_NUMBER_PATTERN)
    return pl.when(is_formula).then(text.str.replace("^", "'")).otherwise(text)


def _write_rows(
    worksheet: Any, header: Sequence[str], rows: Iterable[Sequence[Any]], header_format: Any
) -> None:
    worksheet.freeze_panes(1, 0)
    for column_index, name in enumerate(header):
        worksheet.write_string(0, column_index, _escape_rich_text(name), header_format)
    for row_index, row in enumerate(rows, 1):
        for column_index, value in enumerate(row):
            if isinstance(value, bool):
                worksheet.write_boolean(row_index, column_index, value)
            elif isinstance(value, int | float):
                worksheet.write_number(row_index, column_index, value)
            elif value is not None:
                worksheet.write_string(row_index, column_index, _escape_rich_text(str(value)))


def _escape_rich_text(text: str) -> str:
    """XlsxWriter would copy "<r>...</r>" into the file as markup."""
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
