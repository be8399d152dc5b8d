import gzip
import hashlib
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from mtdepth.cli.main import main
from mtdepth.data.lists import Entry
from mtdepth.data.published import PUBLISHED, load_list
from mtdepth.errors import UserError
from mtdepth.io.files import cache_folder
from tests.data.mirror import serve

TEXT = "a.png b.png\nc.png d.png\n"
ENTRIES = [Entry("a.png", "b.png"), Entry("c.png", "d.png")]
README = Path(__file__).parents[2] / "docs" / "lists.md"
REAL = dict(PUBLISHED)
LINES = {
    "eigen_train": 22_600,
    "eigen_val": 888,
    "eigen_test": 697,
    "kitti_train": 29_000,
    "kitti_val": 1_159,
    "kitti_test": 12_223,
    "kitti2015_test": 200,
    "cityscapes_train": 22_973,
    "cityscapes_val": 500,
    "cityscapes_test": 1_525,
    "eigen_improved_test": 652,
    "eigen_full_train": 45_200,
    "eigen_full_val": 1_776,
    "eigen_zhou_train": 39_810,
    "eigen_zhou_val": 4_424,
}


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    yield from serve(tmp_path, monkeypatch)


def save(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)


def test_a_name_is_fetched_once(server):
    server.publish("eigen_val", TEXT)
    assert load_list("eigen_val") == load_list("eigen_val") == ENTRIES
    assert len(server.gets) == 1


def test_an_existing_file_wins_over_a_name(server):
    save("eigen_val", b"mine.png\n")
    assert load_list("eigen_val") == load_list(Path("eigen_val")) == [Entry("mine.png")]
    assert not server.gets


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_copy_saved_on_windows_counts_as_the_same(server, encoding):
    server.publish("eigen_val", TEXT)
    save("data_lists/eigen_val.txt", TEXT.strip().replace("\n", "\r\n").encode(encoding))
    assert load_list("eigen_val") == ENTRIES
    assert not server.gets


def test_an_edited_copy_is_refused_and_kept(server, capsys):
    save("data_lists/eigen_train.txt", b"mine.png\n")
    with pytest.raises(UserError, match=r"data_lists.eigen_train.txt is not the published"):
        load_list("eigen_train")
    assert main(["download", "lists", "--out=data_lists"]) == 1
    assert "checksum differs" in capsys.readouterr().err
    assert Path("data_lists/eigen_train.txt").read_text() == "mine.png\n"


def test_a_wrong_download_is_not_cached(server):
    server.files["/eigen_val.txt"] = b"<html>Sign in to the network \xff</html>"
    with pytest.raises(UserError, match="checksum differs"):
        load_list("eigen_val")
    assert not list(cache_folder().rglob("*.txt"))


def test_offline_the_message_says_where_to_put_the_file(server):
    server.publish("eigen_val", TEXT)
    server.online = False
    with pytest.raises(UserError, match="cannot be reached") as error:
        load_list("eigen_val")
    assert PUBLISHED["eigen_val"].url in str(error.value)
    save(str(error.value).rpartition("save it as ")[2], TEXT.encode())
    assert load_list("eigen_val") == ENTRIES


@pytest.mark.parametrize("name", ["eigen", "missing/list.txt", "."])
def test_an_unknown_name_lists_the_known_ones(name):
    with pytest.raises(UserError, match=", ".join(LINES)):
        load_list(name)


def test_cityscapes_train_leaves_out_the_faulty_pair(server, monkeypatch):
    monkeypatch.setattr("mtdepth.data.published.log", log := Mock())
    pair = " ".join(f"troisdorf_000000_000073_{side}Img8bit.jpg" for side in ("left", "right"))
    server.publish("cityscapes_train", f"{pair}\n{TEXT}")
    assert load_list("cityscapes_train") == ENTRIES
    assert "troisdorf_000000_000073" in log.info.call_args.args
    assert len(load_list(cache_folder() / "lists" / "cityscapes_train.txt")) == 3


def test_downloaded_lists_resolve_offline(server):
    for name in PUBLISHED:
        server.publish(name, TEXT, at=f"/mirror/{name}.txt")
    save("out/eigen_val.txt", TEXT.encode())
    assert main(["download", "lists", "--out=out", f"--mirror={server.url}/mirror/"]) == 0
    assert len(server.gets) == len(PUBLISHED) - 1
    server.online = False
    for name in PUBLISHED:
        assert load_list(name) == load_list(f"out/{name}.txt") == ENTRIES
    assert main(["download", "lists", "--out=few", "--split=kitti"]) == 0
    assert len(list(Path("few").iterdir())) == 3


def test_importing_does_not_load_requests():
    code = "import sys, mtdepth.data.published; sys.exit('requests' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_docs_describe_every_list():
    rows = README.read_text().split("\n")
    for name, published in REAL.items():
        row = next(row for row in rows if row.startswith(f"| `{name}` "))
        assert published.sha256 in row
        assert f" {LINES[name]:,} " in row


@pytest.mark.parametrize("name", LINES)
def test_real_lists(shared_data, name):
    repository, _, *folders = REAL[name].url.split("/")[4:]
    copy = Path(repository, *folders[1 if repository == "monodepth2" else 2 :])
    data = gzip.decompress((shared_data / "lists" / f"{copy}.gz").read_bytes())
    assert hashlib.sha256(data).hexdigest() == REAL[name].sha256
    save(f"data_lists/{name}.txt", data)
    entries = load_list(name)
    assert len(entries) == LINES[name] - (name == "cityscapes_train")
    assert all(entry.right and not entry.label for entry in entries)
