"""The manual's `sh` and `python` blocks run and print its `text` blocks, and its links resolve."""

import os
import re
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@parametrize_pages([page for page in PAGES if find_code_blocks(page, "(?:sh|python)")])
def test_examples_run(page, tmp_path):
    shutil.copytree(
        str(files("robotally.examples")),
        tmp_path / "robotally-demo",
        ignore=shutil.ignore_patterns("__*"),
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for program, language in [(["bash", "-euo", "pipefail"], "sh"), ([sys.executable], "python")]:
        if code := "\n".join(find_code_blocks(page, language)):
            process = subprocess.run(
                [*program, "-c", code],
                cwd=tmp_path,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
            )
            assert process.returncode == 0, process.stdout[-1000:] + process.stderr
            shows_output = language == "sh" and page.parent in (ROOT, ROOT / "docs" / "guides")
            for expected in find_code_blocks(page, "text") if shows_output else ():
                assert " ".join(expected.split()) in " ".join(process.stdout.split())


@parametrize_pages(PAGES)
def test_links_resolve(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
