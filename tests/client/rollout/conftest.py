import pytest


@pytest.fixture(autouse=True)
def headless_environment(monkeypatch):
    """Render in software, and connect to loopback servers without a proxy."""
    monkeypatch.setenv("MUJOCO_GL", "osmesa")
    monkeypatch.setenv("LP_NUM_THREADS", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
