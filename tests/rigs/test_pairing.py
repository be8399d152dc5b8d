import pytest

from mtdepth.errors import UserError
from mtdepth.rigs import pairing


@pytest.fixture
def pair(tmp_path, monkeypatch):
    """Pairs empty files. Returns 'name left right' for each pair, and keeps the warnings."""

    def run(lefts, rights=None):
        folders = tmp_path / "a", tmp_path / ("a" if rights is None else "b")
        for folder, names in zip(folders, (lefts, rights or ""), strict=True):
            for name in names.split():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).touch()
        matches = pairing.pair_folders(*folders, max_gap_ms=10)
        return [f"{name} {left.name} {right.name}" for name, left, right in matches]

    run.warnings = []
    monkeypatch.setattr(
        pairing.log, "warning", lambda text, *args: run.warnings.append(text % args)
    )
    return run


@pytest.mark.parametrize(
    ("lefts", "rights", "expected"),
    [
        ("10.png 9.PNG", "9.jpg 10.JPEG", ["9 9.PNG 9.jpg", "10 10.png 10.JPEG"]),
        ("left01.png", "Right01.png", ["01 left01.png Right01.png"]),
        ("bright_left.png bright_right.png", None, ["bright bright_left.png bright_right.png"]),
        ("imgleft1.png imgright1.png", None, ["img1 imgleft1.png imgright1.png"]),
        ("roll_7_L.png roll_7_R.png", None, ["roll_7 roll_7_L.png roll_7_R.png"]),
        ("7_video4.png", "7_video6.png", ["7_video4 7_video4.png 7_video6.png"]),
        (
            "cam4_1.png cam4_6.png",
            "B0001.png B0006.png",
            ["cam4_1 cam4_1.png B0001.png", "cam4_6 cam4_6.png B0006.png"],
        ),
        (
            "a_1_1.png a_1_2.png a_2_1.png",
            "b_1_1.png b_1_2.png b_2_1.png",
            [f"a_{n} a_{n}.png b_{n}.png" for n in ("1_1", "1_2", "2_1")],
        ),
        (
            "1_503.png 2_536.png",
            "1_504.png 2_538.png",
            ["1_503 1_503.png 1_504.png", "2_536 2_536.png 2_538.png"],
        ),
        ("left/3.png right/3.png", None, ["3 3.png 3.png"]),
        ("toy/im0.png toy/im1.png", None, ["toy im0.png im1.png"]),
        (
            "1.000.png 1.050.png",
            "1.004.png 1.047.png",
            ["1.000 1.000.png 1.004.png", "1.050 1.050.png 1.047.png"],
        ),
    ],
)
def test_complete_pairings(pair, lefts, rights, expected):
    assert pair(lefts, rights) == expected
    assert not pair.warnings


def test_a_missing_frame_shifts_nothing(pair):
    assert pair("1.png 2.png 3.png", "1.png 3.png 4.png") == ["1 1.png 1.png", "3 3.png 3.png"]
    assert "2 of the images" in pair.warnings[0]


def test_a_cameras_number_is_not_a_frame_number(pair):
    assert pair("4_cam4.png 6_cam4.png", "3_cam6.png 6_cam6.png") == [
        "6_cam4 6_cam4.png 6_cam6.png"
    ]


@pytest.mark.parametrize("digits", ["", "000", "000000"])
def test_a_dropped_frame_is_not_replaced_by_its_neighbour(pair, digits):
    def names(*milliseconds):
        return [f"{1403715273000 + time}{digits}.png" for time in milliseconds]

    lefts, rights = names(0, 8, 16, 24, 32), names(1, 9, 25, 33, 41)
    matches = [match.split()[1:] for match in pair(" ".join(lefts), " ".join(rights))]
    assert matches == [names(time, time + 1) for time in (0, 8, 24, 32)]


def test_a_table_of_times_outranks_names(pair, tmp_path):
    for folder, start in ("a", 0), ("b", 50_000_000):
        (tmp_path / folder).mkdir()
        table = f"#timestamp [ns],filename\r\n{start},0.png\r\n{start + 50_000_000},1.png\r\n"
        (tmp_path / folder / "data.csv").write_text(table)
    assert pair("data/0.png data/1.png", "data/0.png data/1.png") == ["1 1.png 0.png"]


@pytest.mark.parametrize(
    ("lefts", "rights"),
    [("a1.png", "b2.png"), ("1.00.png 6.00.png", "1.02.png 6.02.png"), ("1.png 1.jpg", "1.png")],
)
def test_nothing_is_paired_by_order_alone(pair, lefts, rights):
    with pytest.raises(UserError, match="No image in"):
        pair(lefts, rights)
