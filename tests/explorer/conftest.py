import pytest


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """The default label file is in the working directory."""
    monkeypatch.chdir(tmp_path)
