"""What every analysis returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.document.model import Document

if TYPE_CHECKING:
    from altair import ConcatChart


@dataclass(frozen=True, repr=False)
class Result:
    """Findings, the tables behind them, their limits, and how they were computed.

    `result[name]` is the table `name`. Printing a result shows it as the command does.
    """

    document: Document
    passed: bool | None = None  # the outcome of a gate; None if there was no gate
    parts: Sequence[Result] = ()  # the results of the analyses in a report

    @property
    def analysis(self) -> str:
        """The name of the command."""
        return self.document.name

    @property
    def findings(self) -> list[str]:
        """Plain sentences, the most important first."""
        return self.document.findings

    @property
    def tables(self) -> Mapping[str, pl.DataFrame]:
        """The tables at full precision. What cannot be computed is null, never NaN or infinity."""
        return self.document.tables

    @property
    def key_columns(self) -> Mapping[str, Sequence[str]]:
        """For each table, the columns that identify a row."""
        return self.document.key_columns

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """The notes and warnings, each with a code and values."""
        return self.document.diagnostics

    @property
    def notes(self) -> list[str]:
        """The text of `diagnostics`."""
        return [str(diagnostic) for diagnostic in self.diagnostics]

    @property
    def method(self) -> Mapping[str, Any]:
        """The settings, the sources and the counts of episodes, as JSON values."""
        return self.document.method

    @property
    def charts(self) -> Mapping[str, ConcatChart]:
        """Each figure by name, as an Altair chart."""
        from altair.utils.schemapi import debug_mode

        figures = self.document.build_named_figures()
        with debug_mode(False):
            return {name: figure.build_chart() for name, figure in figures.items()}

    def to_json(self) -> str:
        """Return strict JSON with the keys `findings`, `tables`, `notes` and `method`."""
        from robotally.renderers.json import render_json

        return render_json(self.document)

    def to_summary(self) -> str:
        """Return short Markdown for a pull request; for `compare`, with the regressed tasks."""
        from robotally.renderers.markdown import render_summary

        return render_summary(self.document)

    def to_scalars(self) -> dict[str, float]:
        """Return every number of the summary tables under a flat name, for an experiment tracker.

        A name is "table/key/.../column", in characters that MLflow, TensorBoard and Weights &
        Biases accept. True is 1. Nulls and the tables with a row for each episode are omitted.
        """
        from robotally.renderers.scalars import render_scalars

        return render_scalars(self.document) | (
            {} if self.passed is None else {"passed": float(self.passed)}
        )

    def save(self, path: str | Path) -> None:
        """Write the format that the suffix of `path` names, completely or not at all."""
        from robotally.renderers.output import save_document

        save_document(self.document, [Path(path)])

    def __getitem__(self, table: str) -> pl.DataFrame:
        return self.tables[table]

    def __repr__(self) -> str:
        from robotally.renderers.terminal import render_text

        return render_text(self.document)

    def _repr_html_(self) -> str:
        from robotally.renderers.notebook import render_notebook

        return render_notebook(self.document)
