"""Inputs for the tests of reports, and readers of what they write."""

import base64
import gzip
import json
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

MARKUP_LABELS = [
    "<script>alert(1)</script>",
    "a_b & 50%",
    "=1+1",
    "[red]",
    "π0.5",
    '"><img src=x onerror=alert(1)>',
    r"*\input{x}* $|~^#",
    "__proto__",
    "{{ 7*7 }} </script><!--",
]


def build_item_runs(policies, classes, runs=6, seed=0):
    """Runs of eight items. A policy named "human" moves them all."""
    rng, rows = np.random.default_rng(seed), []
    for policy in policies:
        for task in classes:
            success_probability = 1.0 if policy == "human" else rng.uniform(0.5, 0.95)
            for moved in rng.binomial(8, success_probability, runs).tolist():
                seconds = round(rng.uniform(90, 200), 1) if moved == 8 else 240.0
                rows.append(
                    (policy, task, "success" if moved == 8 else "timeout", 8, moved, seconds)
                )
    names = ["policy", "task", "outcome", "items_total", "items_moved", "duration_s"]
    return pl.DataFrame(rows, names, orient="row")


class ParsedPage(HTMLParser):
    """The tags, text, table rows and chart data of a page, before any script runs."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self.text, self.figures = [], [], "", {}
        self._open_tag = self._in_cell = None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self._open_tag = (tag, dict(attributes))
        self.tags.append(self._open_tag)
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._open_tag = None
        if tag in ("td", "th"):
            self._in_cell = False

    def handle_data(self, data):
        tag, attributes = self._open_tag or ("", {})
        if attributes.get("id") == "charts":
            self.figures = json.loads(data)["figures"]
        elif attributes.get("id") == "tables":
            self.tables = json.loads(gzip.decompress(base64.b64decode(data)))
        elif tag not in ("script", "style"):
            self.text += data
            if self._in_cell:
                self.rows[-1][-1] += data


def save_text(result, path):
    result.save(path)
    return path.read_text(encoding="utf-8")


def run_program(*command, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not on PATH")
    process = subprocess.run(
        command, capture_output=True, encoding="utf-8", errors="replace", **options
    )
    assert process.returncode == 0, process.stdout[-2000:]
    return process.stdout


def compile_latex(path):
    """The log and the text of a LaTeX document."""
    log = run_program(
        "pdflatex", "-interaction=nonstopmode", "-halt-on-error", path.name, cwd=path.parent
    )
    return log, run_program("pdftotext", "-layout", path.with_suffix(".pdf"), "-")
