import pytest
from s3fs import S3FileSystem
from support.diagnostics import raises_input_error
from support.remote_servers import ACCESS_KEY, SECRET_KEY, run_s3_server
from support.study import build_study
from support.write_positronic import write_positronic

import robotally


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with run_s3_server(tmp_path_factory.mktemp("s3")) as url:
        yield url


@pytest.fixture
def s3(endpoint, monkeypatch, cache_directory):
    """The owner's client. The code under test has no credentials unless a test sets them."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    client = S3FileSystem(
        key=ACCESS_KEY,
        secret=SECRET_KEY,
        config_kwargs={"signature_version": "s3v4"},
        skip_instance_cache=True,
    )
    for bucket in ("public", "private"):
        client.makedirs(bucket, exist_ok=True)
    return client


def test_public_bucket_matches_local_copy(s3, tmp_path, cache_directory):
    write_positronic(tmp_path / "act", build_study()[:2])
    s3.put(str(tmp_path / "act"), "public/runs/act", recursive=True)
    remote, local = robotally.motion("s3://public/runs/act"), robotally.motion(tmp_path / "act")
    assert remote.findings == local.findings
    assert remote.tables["episodes"]["jerk_mean"].equals(local.tables["episodes"]["jerk_mean"])
    assert {path.stat().st_size for path in cache_directory.rglob("*.mp4")} == {0}


def test_private_bucket_needs_valid_credentials_and_follows_changes(s3, monkeypatch):
    url = "s3://private/runs.csv"
    s3.pipe(url, b"policy,success\na,1\n")
    with raises_input_error("remote_access_denied"):
        robotally.read(url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-wrong-key")
    with raises_input_error("remote_access_denied") as error:
        robotally.read(url)
    assert "dummy" not in str(error.value)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    assert robotally.read(url).table["outcome"].to_list() == ["success"]
    s3.pipe(url, b"policy,success\na,0\n")
    assert robotally.read(url).table["outcome"].to_list() == ["failure"]
    with raises_input_error("remote_not_found"):
        robotally.read("s3://private/missing")


def test_presigned_url(s3):
    s3.pipe("private/a b+c.csv", b"policy,success\na,1\n")
    assert len(robotally.read(s3.sign("private/a b+c.csv"))) == 1
