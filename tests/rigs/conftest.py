import pytest

from mtdepth.cli.main import main
from mtdepth.images import write_image
from tests.rigs import synthetic as s

FOLDERS = "--left=a", "--right=b"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in a scratch folder, with `pairs` in a/ and b/. Returns what it logged."""
    monkeypatch.chdir(tmp_path)

    def command(texts, *flags, pairs=None, sources=FOLDERS, status=0):
        for number, views in enumerate([s.views()] if pairs is None else pairs):
            for folder, view in zip("ab", views, strict=True):
                write_image(tmp_path / folder / f"{number}.png", view)
        files = ",".join(path.name for path in s.save(tmp_path, texts))
        before = set(tmp_path.rglob("*"))
        result = main(["rectify", *sources, f"--calibration={files}", "--out=out", *flags])
        log = capsys.readouterr().err
        assert result == status, log
        if status:
            assert log.startswith("error: ") and log.count("\n") == 1
            assert set(tmp_path.rglob("*")) == before
        return log

    return command


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
