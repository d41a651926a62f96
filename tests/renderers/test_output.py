"""Output never costs a user's file."""

import os
import subprocess
import sys
import zlib

import pytest
from support.diagnostics import raises_input_error
from support.simulate import ARTICLE

import robotally


@pytest.fixture(scope="module")
def result():
    return robotally.throughput(ARTICLE)


@pytest.mark.parametrize(
    ("name", "suffix"), [("outcomes", "csv"), ("outcomes", "svg"), ("by-class", "tex")]
)
def test_generated_name_does_not_replace_another_file(result, tmp_path, name, suffix):
    user_file = tmp_path / f"{name}.{suffix}"
    user_file.write_text("policy,outcome\nact,success\n")
    with raises_input_error("output_replaces_other_file") as error:
        result.save(tmp_path / f"{{name}}.{suffix}")
    assert error.value.file == user_file
    assert list(tmp_path.iterdir()) == [user_file]
    assert user_file.read_text() == "policy,outcome\nact,success\n"


@pytest.mark.parametrize("suffix", ["csv", "tex", "svg", "pdf", "png"])
def test_generated_name_replaces_an_earlier_output(result, tmp_path, suffix):
    robotally.throughput(ARTICLE, where={"policy": "A"}).save(tmp_path / f"{{name}}.{suffix}")
    path = next(tmp_path.glob("leaderboard*"))
    earlier_content = path.read_bytes()
    result.save(tmp_path / f"{{name}}.{suffix}")
    assert path.read_bytes() != earlier_content


def test_signed_png_has_valid_chunks(result, tmp_path):
    result.save(tmp_path / "leaderboard.png")
    content, chunk_types = (tmp_path / "leaderboard.png").read_bytes()[8:], []
    while content:
        end = 8 + int.from_bytes(content[:4])
        assert zlib.crc32(content[4:end]) == int.from_bytes(content[end : end + 4])
        chunk_types.append(content[4:8])
        content = content[end + 4 :]
    assert chunk_types[-2:] == [b"tEXt", b"IEND"]


def test_overwrite_keeps_mode_and_symbolic_link(result, tmp_path):
    target, link = tmp_path / "private.md", tmp_path / "link.md"
    target.touch(0o600)
    link.symlink_to(target)
    result.save(link)
    assert link.is_symlink()
    assert (target.stat().st_mode & 0o777, target.read_text()[:12]) == (0o600, "# Throughput")


def test_every_output_is_written_or_none(cli, tmp_path):
    ARTICLE.write_csv(tmp_path / "runs.csv")
    cli("throughput", "runs.csv", "-o", "a.md", "-o", "absent/b.json", cwd=tmp_path, status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["runs.csv"]
    cli("throughput", "runs.csv", "-o", "a.md", "-o", "b.json", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.md", "b.json", "runs.csv"]


@pytest.mark.parametrize(("output", "statuses"), [("a.html", {0}), ("a.svg", {0, 2})])
def test_address_space_limit_gives_no_native_crash(tmp_path, output, statuses):
    ARTICLE.write_csv(tmp_path / "runs.csv")
    command = [sys.executable, "-m", "robotally", "throughput", "runs.csv", "-o", output]
    process = subprocess.run(
        ["bash", "-c", 'ulimit -v 2000000; exec "$@"', "bash", *command],
        cwd=tmp_path,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "POLARS_MAX_THREADS": "2"},
        capture_output=True,
        text=True,
    )
    assert process.returncode in statuses, process.stderr
    assert (tmp_path / output).exists() == (process.returncode == 0)
