import io
import random
import shutil
import stat
import zipfile
from pathlib import Path
from types import SimpleNamespace

import filelock
import pytest

from mtdepth.cli.main import main
from mtdepth.download import archives
from tests.data.mirror import serve

A, B, C, D = DRIVES = [
    "2011_09_26_drive_0001",
    "2011_09_26_drive_0002",
    "2011_09_28_drive_0001",
    "2011_09_30_drive_0028",
]
LISTS = {"eigen": (A, B, C), "kitti": (D, D, A)}
ROOT = Path("raw")
IMAGE = random.Random(0).randbytes(200_000)
CUT = 2**17


def folder(drive):
    return f"{drive[:10]}/{drive}_sync"


def address(drive):
    return f"/{drive}/{drive}_sync.zip"


def images(drive):
    return {f"{folder(drive)}/image_0{camera}/data/0000000000.png": IMAGE for camera in (2, 3)}


def calibration(day):
    return {
        f"{day}/calib_{name}.txt": b"K" for name in ("cam_to_cam", "imu_to_velo", "velo_to_cam")
    }


def zipped(members, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def unpacked(*drives):
    parts = [images(drive) | calibration(drive[:10]) for drive in drives]
    return {name: data for part in parts for name, data in part.items()}


def on_disk():
    files = (path for path in ROOT.rglob("*") if path.is_file() and path.name != "lock")
    return {path.relative_to(ROOT).as_posix(): path.read_bytes() for path in files}


def save(files):
    for name, data in files.items():
        (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
        (ROOT / name).write_bytes(data)


def download(*flags):
    return main(["download", "kitti", f"--out={ROOT}", *flags])


def starts(server, drive):
    return [start for path, start in server.gets if path == address(drive)]


@pytest.fixture(autouse=True)
def kitti(server):
    for split, drives in LISTS.items():
        for part, drive in zip(("train", "val", "test"), drives, strict=True):
            line = " ".join(images(drive)).replace(".png", ".jpg")
            server.publish(f"{split}_{part}", f"{line}\n")
    for drive in DRIVES:
        server.files[address(drive)] = zipped({f"{folder(drive)}/": b""} | images(drive))
        server.files[f"/{drive[:10]}_calib.zip"] = zipped(calibration(drive[:10]))


@pytest.fixture
def server(tmp_path, monkeypatch):
    yield from serve(tmp_path, monkeypatch)


def test_fetches_the_splits_drives_and_then_nothing(server, capsys):
    assert download() == 0
    assert on_disk() == unpacked(A, B, C)
    assert capsys.readouterr().err.startswith("To download: 1.2 MB, in 5 archive(s).")
    server.online = False
    assert download() == 0


def test_another_split_from_a_mirror(server):
    server.files = {f"/mirror{path}": data for path, data in server.files.items()}
    assert download("--split=kitti", f"--mirror={server.url}/mirror/") == 0
    assert on_disk() == unpacked(A, D)


@pytest.mark.parametrize("name", [C, f" {C}_sync", f"{folder(C)}/", f"{C}_sync.zip"])
def test_drives_by_name(name):
    assert download(f"--drives={A},{name}") == 0
    assert on_disk() == unpacked(A, C)


@pytest.mark.parametrize("ranges", [True, False])
def test_an_interrupted_download_finishes_on_the_next_call(server, capsys, ranges):
    server.ranges, server.cuts[address(B)] = ranges, [CUT, 0 if ranges else CUT]
    assert download() == 1
    assert "the connection was cut" in capsys.readouterr().err
    assert not (ROOT / folder(B)).exists()
    assert download() == 0
    assert on_disk() == unpacked(A, B, C)
    assert starts(server, A) == [0]
    assert starts(server, B) == [0, CUT, CUT]


def test_a_flaky_connection_is_opened_again(server):
    server.cuts[address(A)] = [CUT, CUT]
    assert download(f"--drives={A}") == 0
    assert starts(server, A) == [0, CUT, 2 * CUT]
    assert on_disk() == unpacked(A)


def test_a_server_that_cannot_resume_and_always_cuts_is_given_up(server):
    server.ranges, server.cuts[address(A)] = False, [CUT] * 9
    assert download(f"--drives={A}") == 1
    assert starts(server, A) == [0, CUT]


def test_an_interrupted_unpacking_is_not_taken_as_done(server, monkeypatch, capsys):
    def interrupt(source, file):
        file.write(b"half")
        raise KeyboardInterrupt

    save(calibration(A[:10]))
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", interrupt)
        assert download(f"--drives={A}") == 130
    assert "same command" in capsys.readouterr().err
    save({f"{A[:10]}/.partial-killed/image.png": b"half"})
    assert download(f"--drives={A}") == 0
    assert on_disk() == unpacked(A)
    assert starts(server, A) == [0]


@pytest.mark.parametrize("name", [A[:10], ".mtdepth-download"])
def test_a_link_does_not_lead_a_download_outside_its_folder(server, capsys, name):
    ROOT.mkdir()
    Path("elsewhere").mkdir()
    (ROOT / name).symlink_to("../elsewhere")
    assert download(f"--drives={A}") == 1
    assert "outside --out" in capsys.readouterr().err and not list(Path("elsewhere").iterdir())


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 0xFF]) + data[position + 1 :]


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


BAD_ARCHIVES = {
    "crc": (flipped(zipped(images(A)), 300_000), "is corrupt (Bad CRC"),
    "page": (b"<html>Sign in</html>", "is corrupt"),
    "another drive": (zipped(images(B)), f"does not hold {folder(A)}"),
    "parent": (zipped(images(A) | {f"{folder(A)}/../../../escaped": b"!"}), "leaves its folder"),
    "backslash": (zipped(images(A) | {f"{folder(A)}/..\\escaped": b"!"}), "leaves its folder"),
    "link": (zipped(images(A) | {link(f"{folder(A)}/escaped"): b".."}), "a link"),
}


@pytest.mark.parametrize("kind", BAD_ARCHIVES)
def test_a_bad_archive_is_discarded(server, capsys, kind):
    good = server.files[address(A)]
    server.files[address(A)], cause = BAD_ARCHIVES[kind]
    assert download(f"--drives={A}") == 1
    message = capsys.readouterr().err
    assert cause in message
    assert "discarded" in message
    assert on_disk() == calibration(A[:10])
    assert not list(Path().rglob("escaped"))
    server.files[address(A)] = good
    assert download(f"--drives={A}") == 0


def test_damage_to_any_byte_is_found_or_harmless(tmp_path):
    data = zipped({"drive/a.txt": b"abc" * 20}, zipfile.ZIP_DEFLATED)
    for position in range(len(data)):
        (tmp_path / "a.zip").write_bytes(flipped(data, position))
        try:
            archives.unpack(tmp_path / "a.zip", tmp_path, ["drive"])
        except archives.BadArchive:
            assert not Path("drive").exists()
        else:
            assert Path("drive/a.txt").read_bytes() == b"abc" * 20
            shutil.rmtree("drive")


def test_the_users_files_are_never_changed(server):
    mine = {name.replace(".png", ".jpg"): b"converted" for name in images(A)}
    mine |= {f"{A[:10]}/calib_cam_to_cam.txt": b"edited", f"{B}_sync.zip": b"kept"}
    save(mine)
    (ROOT / folder(C)).mkdir(parents=True)
    server.files[address(B)] = zipped(images(B) | dict.fromkeys(mine, b"from the archive"))
    assert download() == 0
    assert on_disk() == unpacked(B, C) | mine
    assert not starts(server, A)


def test_a_drive_half_unpacked_by_hand_is_reported(capsys):
    mine = {next(iter(images(A))): b"mine"}
    save(mine)
    assert download() == 1
    assert f"missing from {folder(A)}" in capsys.readouterr().err
    assert on_disk() == unpacked(B, C) | mine


def test_a_full_disk_is_refused_before_downloading(server, monkeypatch, capsys):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1_300_000))
    assert download() == 1
    assert "needs 1.6 MB, and the disk of raw has 1.3 MB free" in capsys.readouterr().err
    assert not [path for path, _ in server.gets if path.endswith(".zip")]


def test_a_missing_archive_is_found_before_downloading(server, capsys):
    del server.files[address(C)]
    assert download() == 1
    assert f"{address(C)}: the server answers 404" in capsys.readouterr().err
    assert not on_disk()


def test_one_download_at_a_time(capsys):
    with filelock.FileLock(ROOT / ".mtdepth-download" / "lock"):
        assert download() == 1
    assert "Another download" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--out=raw"], "lists or kitti"),
        (["cityscapes", "--out=raw"], "lists or kitti"),
        (["kitti"], "--out is required"),
        (["kitti", "--out=raw", "--split=zhou"], "<eigen|kitti>"),
        (["kitti", "--out=raw", "--drives="], "--drives is empty"),
        (["kitti", "--out=raw", "--drives=2011_09_28_drive_1"], f"such as {C}"),
        (["kitti", "--out=raw", f"--drives={D}"], "Check --split"),
        (["kitti", "--out=raw", "--mirror=some/folder"], "check --mirror"),
        (["lists", "--out=raw", f"--drives={A}"], "--drives applies"),
    ],
)
def test_mistakes_end_in_one_message(capsys, arguments, cause):
    assert main(["download", *arguments]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert not ROOT.exists()
