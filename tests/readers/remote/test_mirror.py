import base64
import shutil
import subprocess
import sys
import threading
import traceback
from pathlib import Path

import pytest
from support.datasets import write_json_lines
from support.diagnostics import find_diagnostic, raises_input_error
from support.remote_servers import LOOPBACK, find_free_ports, serve_directory
from support.study import build_study
from support.write_hdf5 import write_isaac_lab
from support.write_lerobot import write_lerobot, write_lerobot_evaluation
from support.write_maniskill import write_maniskill
from support.write_positronic import write_positronic

import robotally
from robotally.readers.pipeline import read

STUDY = build_study()
SHEET = "policy,success\nact,yes\nact,no\n"
SECRET = "dummy-s3cret"


@pytest.fixture(params=["http", "hf", "gs"])
def base_url(request, server):
    return {"http": server.url, "hf": "hf://datasets/lab", "gs": "gs://bucket"}[request.param]


def write_file(path, text=SHEET):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def assert_same_result(url, path):
    remote, local = robotally.motion(url), robotally.motion(path)
    assert remote.findings == local.findings
    for name, table in local.tables.items():
        assert (
            remote.tables[name]
            .drop("video", strict=False)
            .equals(table.drop("video", strict=False))
        )


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_dataset_matches_local_copy_and_fetches_only_opened_files(server, base_url, version):
    directory = server.directory / "act"
    write_lerobot(directory, STUDY, version)
    unopened = ["README.md", "meta/stats.json", "images/0.raw", ".git/index", "model.bin"]
    for name in unopened:
        write_file(directory / name)
    assert_same_result(f"{base_url}/act", directory)
    files = {path for path in directory.rglob("*") if path.is_file() and path.suffix != ".mp4"}
    expected = files - {directory / name for name in unopened}
    assert sorted(server.directory / name for name in server.downloads) == sorted(expected)


def test_videos_are_urls_unless_requested(server, monkeypatch):
    write_lerobot(server.directory / "act", STUDY[:1])
    name = "act/videos/observation.images.top/chunk-000/file-000.mp4"
    assert read(f"{server.url}/act").table["video"].to_list() == [f"{server.url}/{name}"]
    monkeypatch.setenv("ROBOTALLY_REMOTE_VIDEOS", "1")
    video = Path(read(f"{server.url}/act").table["video"][0])
    assert video.read_bytes() == (server.directory / name).read_bytes()


def test_cache_follows_changes_additions_and_deletions(server, base_url):
    def read_outcomes():
        server.downloads.clear()
        return sorted(read(f"{base_url}/runs").table["policy", "outcome"].rows())

    write_file(server.directory / "runs/a.csv", "policy,success\na,1\na,0\n")
    write_file(server.directory / "runs/old/b.csv", "policy,success\nb,1\n")
    assert (
        read_outcomes() == read_outcomes() == [("a", "failure"), ("a", "success"), ("b", "success")]
    )
    assert server.downloads == []
    write_file(server.directory / "runs/a.csv", "policy,success\na,1\na,1\n")  # the same size
    shutil.rmtree(server.directory / "runs/old")
    write_file(server.directory / "runs/é #1/c 50%.csv", "policy,success\nc,0\n")
    assert read_outcomes() == [("a", "success"), ("a", "success"), ("c", "failure")]


def test_damaged_cache_is_repaired(server, cache_directory):
    write_file(server.directory / "a.csv")
    for name in ("a.csv", "manifest.jsonl"):
        read(f"{server.url}/a.csv")
        next(cache_directory.rglob(name)).write_text("damaged")
        assert len(read(f"{server.url}/a.csv")) == 2


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (write_isaac_lab, "dataset_0.hdf5"),
        (write_maniskill, "trajectory_0.json"),
        (lambda path, episodes: write_lerobot_evaluation(path, episodes, "a", False), "recordings"),
    ],
)
def test_companion_files_are_fetched(server, base_url, write, name):
    (server.directory / "act").mkdir()
    write(server.directory / "act", STUDY)
    assert_same_result(f"{base_url}/act/{name}", server.directory / "act" / name)


def test_positronic_edits_above_the_url_apply(server, base_url):
    write_positronic(server.directory / "lab/day", STUDY[:3])
    write_json_lines(server.directory / "lab/edits.jsonl", [{"op": "drop", "v": 1, "ep": "day-1"}])
    assert read(f"{base_url}/lab/day").table["episode"].to_list() == ["0", "2"]


def test_denied_companion_is_a_warning(server):
    write_isaac_lab(server.directory, STUDY[:3])
    server.intercept = lambda h: "_failed" in h.path and not h.send_bytes(b"", 403)
    diagnostic = find_diagnostic(read(f"{server.url}/dataset_0.hdf5"), "remote_companion_denied")
    assert diagnostic.severity == "warning"


def test_labels_option_accepts_url(server, tmp_path):
    write_lerobot(tmp_path / "act", STUDY[:2], columns=lambda episode: {})
    write_file(server.directory / "labels.csv", "episode,outcome\n0,fail\n1,pass\n")
    table = read(tmp_path / "act", labels=f"{server.url}/labels.csv").table
    assert table["outcome"].to_list() == ["failure", "success"]


def test_missing_path(server, base_url):
    write_file(server.directory / "runs/a.csv")
    with raises_input_error("remote_not_found") as error:
        read(f"{base_url}/runs/missing.csv")
    assert error.value.file == f"{base_url}/runs/missing.csv"


def test_private_hub_dataset_names_the_token(server):
    with raises_input_error("remote_access_denied") as error:
        read("hf://datasets/lab/private")
    assert "HF_TOKEN" in error.value.remedy


@pytest.mark.parametrize(
    ("status", "code"),
    [(401, "remote_access_denied"), (403, "remote_access_denied"), (500, "remote_failure")],
)
def test_http_errors_contain_no_credentials(server, status, code):
    server.intercept = lambda handler: not handler.send_bytes(b"", status)
    url = f"{server.url}/a.csv?signature={SECRET}".replace("://", f"://me:{SECRET}@")
    with raises_input_error(code) as error:
        read(url)
    assert error.value.file == f"{server.url}/a.csv"
    assert SECRET not in "".join(traceback.format_exception(error.value))


def test_credentials_are_sent_but_never_stored(server, cache_directory, tmp_path, cli):
    header = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()

    def require_credentials(handler):
        is_valid = handler.headers["Authorization"] == header and handler.path.endswith(SECRET)
        return not is_valid and not handler.send_bytes(b"", 401)

    server.intercept = require_credentials
    write_file(server.directory / "runs/a.csv")
    url = f"{server.url}/runs/?token={SECRET}".replace("://", f"://me:{SECRET}@")
    (output := tmp_path / "output").mkdir()
    process = cli(
        "check", url, "-o", output / "a.md", "-o", output / "a.html", "-o", output / "a.json"
    )
    assert f"{server.url}/runs/" in process.stdout
    assert SECRET not in process.stdout + process.stderr
    for path in [*output.iterdir(), *cache_directory.rglob("*")]:
        assert SECRET not in str(path) + (path.read_text() if path.is_file() else "")


def test_redirect_to_another_origin_drops_credentials(server, tmp_path):
    write_file(tmp_path / "other/a.csv")
    headers = []
    with serve_directory(tmp_path / "other") as other:
        other.intercept = lambda handler: headers.append(handler.headers["Authorization"])
        server.intercept = lambda h: not h.send_bytes(b"", 302, Location=f"{other.url}/a.csv")
        assert len(read(f"{server.url}/a.csv".replace("://", f"://me:{SECRET}@"))) == 2
    assert set(headers) == {None}


def test_timeout(server, monkeypatch):
    monkeypatch.setenv("ROBOTALLY_REMOTE_TIMEOUT", "0.05")
    release = threading.Event()
    server.intercept = lambda handler: release.wait(60)
    try:
        with raises_input_error("remote_timeout"):
            read(f"{server.url}/a.csv")
    finally:
        release.set()


def test_closed_port():
    with raises_input_error("remote_unreachable"):
        read(f"http://{LOOPBACK}:{find_free_ports(1)[0]}/a.csv")


@pytest.mark.parametrize("declared_length", [len(SHEET), None])
def test_partial_download_is_refused_and_not_cached(server, declared_length):
    def truncate_download(handler):
        content = SHEET.removesuffix("act,no\n").encode()
        is_download = handler.command == "GET"
        return is_download and not handler.send_bytes(content, 200, "text/csv", declared_length)

    write_file(server.directory / "a.csv")
    server.intercept = truncate_download
    with raises_input_error("incomplete_download"):
        read(f"{server.url}/a.csv")
    server.intercept = lambda handler: False
    assert len(read(f"{server.url}/a.csv")) == 2


@pytest.mark.parametrize(
    "link", ["%2E%2E%2Fescaped.csv", "%2E%2E/", "..%5Cescaped.csv", "a%00.csv"]
)
def test_remote_name_cannot_leave_the_cache(server, link):
    server.intercept = lambda handler: not handler.send_bytes(f'<a href="{link}">'.encode())
    with raises_input_error("unsafe_remote_name"):
        read(f"{server.url}/runs/")


def test_links_outside_the_directory_are_not_followed(server):
    for name in ("runs/a.csv", "other/b.csv"):
        write_file(server.directory / name)
    links = ["./a.csv", "../", "../other/b.csv", "/other/", "?C=N;O=D", f"{server.url}/other/b.csv"]
    write_file(server.directory / "runs/index.html", "".join(f'<a href="{x}">' for x in links))
    assert len(read(f"{server.url}/runs")) == 2
    assert server.downloads == ["runs/a.csv"]


@pytest.mark.parametrize(
    ("page", "code"),
    [(b'<a href="loop/">', "remote_tree_too_deep"), (b"Log in", "remote_web_page")],
)
def test_page_without_files_is_refused(server, page, code):
    server.intercept = lambda handler: not handler.send_bytes(page)
    with raises_input_error(code):
        read(f"{server.url}/a.csv")


def test_remote_config_is_refused_without_request(server):
    write_file(server.directory / "robotally.toml", "")
    with raises_input_error("remote_config"):
        read(f"{server.url}/robotally.toml")
    assert server.downloads == []


def test_local_input_imports_no_remote_client(tmp_path):
    write_file(tmp_path / "a.csv")
    code = "import sys, robotally; robotally.read(sys.argv[1]); sys.exit('fsspec' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a.csv"]).returncode == 0
