import contextlib
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtdepth.data.lists import Entry, parse_list, read_list
from mtdepth.errors import UserError
from mtdepth.io import limits

DRIVE = "2011_09_26/2011_09_26_drive_0001_sync"
LEFT, RIGHT = (f"{DRIVE}/image_0{camera}/data/0000000005.png" for camera in (2, 3))
SCENE = [f"training/{folder}/000007_10.png" for folder in ("image_2", "image_3", "semantic")]
CITY = [f"ulm/ulm_000001_000019_{side}Img8bit.jpg" for side in ("left", "right")]


@pytest.mark.parametrize(
    ("line", "entry"),
    [
        (f"{LEFT} {RIGHT}", Entry(LEFT, RIGHT)),
        (" ".join(CITY), Entry(*CITY)),
        (" ".join(SCENE[:2]), Entry(*SCENE[:2])),
        (" ".join(SCENE), Entry(*SCENE)),
        (f"{DRIVE} 5 l", Entry(LEFT, RIGHT)),
        (f"{DRIVE}/\t0000000005\tR", Entry(LEFT, RIGHT, side="r")),
        (f'"{DRIVE}","5","r",', Entry(LEFT, RIGHT, side="r")),
        ("a.png", Entry("a.png")),
        (".\\my left\\a.JPG ; 'my right/a.JPG';;", Entry("my left/a.JPG", "my right/a.JPG")),
        ('"a.png", "b.png",', Entry("a.png", "b.png")),
        ("right/left/a.png right/right/a.png", Entry("right/left/a.png", "right/right/a.png")),
        ("semantic/a.png semantic/b.png", Entry("semantic/a.png", "semantic/b.png")),
    ],
)
def test_formats(line, entry):
    assert parse_list(line, "list") == [entry]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(tmp_path, encoding, newline):
    lines = ["# mine", " é.png  b.png ", "", ",,", "c.png\td.png"]
    (tmp_path / "list.txt").write_bytes(newline.join(lines).encode(encoding))
    assert read_list(tmp_path / "list.txt") == [Entry("é.png", "b.png"), Entry("c.png", "d.png")]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("left right", "'LEFT RIGHT"),
        ("a.png b.pn", "'LEFT RIGHT"),
        ("a.png b.png c.png d.png", "'LEFT RIGHT"),
        ("a.png,,label.png", "'LEFT RIGHT"),
        ("a.png, , label.png", "'LEFT RIGHT"),
        (",b.png,label.png", "'LEFT RIGHT"),
        ("a\0.png b.png", "'LEFT RIGHT"),
        (f"{DRIVE} -5 l", "'LEFT RIGHT"),
        (f"{DRIVE} 5", "'LEFT RIGHT"),
        ("a.png", "a pair"),
        (f"{RIGHT} {LEFT}", "the left image first"),
        (" ".join(reversed(CITY)), "the left image first"),
        (" ".join(reversed(SCENE)), "the left image first"),
    ],
)
def test_a_bad_line_is_named(line, expected):
    with pytest.raises(UserError, match=f"mine.txt, line 3: expected {expected}"):
        parse_list(f"a.png b.png\n\n{line}\n", "mine.txt")


def test_empty_compressed_and_huge_lists_are_refused(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="lists no images"):
        parse_list("# nothing\n", "list")
    with pytest.raises(UserError, match="gunzip"):
        read_list(tmp_path / "list.txt.gz")
    monkeypatch.setattr(limits, "LIST_LINES", 2)
    with pytest.raises(UserError, match="limit of 2 lines"):
        parse_list("a.png\n" * 3, "list")


PIECES = st.sampled_from([*" \t\n,;\"'\\/#lr5", "a.png", ".jpg", "right/", "left/", DRIVE])


@given(st.text() | st.lists(PIECES | st.characters()).map("".join))
def test_any_text_gives_entries_or_a_user_error(text):
    with contextlib.suppress(UserError):
        entries = parse_list(text, "list")
        assert entries
        assert all(entry.left and entry.side in ("l", "r") for entry in entries)


def test_ten_times_eigens_list_takes_linear_time():
    def seconds(lines):
        start = time.process_time()
        assert len(parse_list(f"{LEFT} {RIGHT}\n" * lines, "list")) == lines
        return time.process_time() - start

    assert seconds(226_000) < 40 * seconds(22_600)
