"""A type checker accepts the manual's examples and rejects misspelled names."""

import pydoc
import re
import subprocess
import sys
from pathlib import Path

import robotally

ROOT = Path(__file__).parents[2]
# Set in each file, since other global options would invalidate the cache that linting fills.
MYPY_OPTIONS = "# mypy: allow-untyped-defs, allow-untyped-calls, allow-any-generics"
INVALID_CALLS = """import robotally
robotally.thruput("runs.csv")
robotally.throughput("runs.csv", rte=20)
robotally.compare("runs.csv", rate="fast")
"""


def test_mypy_accepts_examples_and_rejects_invalid_calls(tmp_path):
    for index, page in enumerate([ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]):
        if blocks := re.findall(
            r"^```(?:python|py)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S
        ):
            name = f"page_{index}_{page.stem.replace('-', '_')}.py"
            (tmp_path / name).write_text("\n".join([MYPY_OPTIONS, *blocks]), "utf-8")
    (tmp_path / "invalid.py").write_text(INVALID_CALLS)
    command = [sys.executable, "-m", "mypy", *sorted(tmp_path.glob("*.py"))]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = re.findall(r"^\S*?(\w+\.py):(\d+): error", output, re.M)
    assert errors == [("invalid.py", line) for line in "234"], output


def test_help_lists_reading_options():
    text = pydoc.render_doc(robotally.compare, renderer=pydoc.plaintext)
    assert all(f"{name}: " in text for name in ("not_worse_by", "from_path", "success_means"))
