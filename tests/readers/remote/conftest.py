import pytest
from support.remote_servers import isolate_clients, serve_directory


@pytest.fixture(autouse=True)
def cache_directory(tmp_path):
    with isolate_clients(tmp_path / "home"):
        yield tmp_path / "home/cache"


@pytest.fixture
def server(tmp_path, monkeypatch, cache_directory):
    """An HTTP server, which is also the endpoint of hf:// and gs:// URLs."""
    (tmp_path / "remote").mkdir()
    with serve_directory(tmp_path / "remote") as running_server:
        monkeypatch.setenv("HF_ENDPOINT", running_server.url)
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", running_server.url)
        yield running_server
