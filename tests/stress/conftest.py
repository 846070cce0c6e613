import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OUTBOARD_DEVICE", "cpu")
    monkeypatch.setenv("MCSTAS", str(tmp_path / "none"))  # so that an installed one changes nothing
