"""The figures' colour bars and legends tell the truth about their pictures."""

import itertools
import re

import numpy as np
import pytest
from matplotlib.figure import Figure

from experiments import panels
from mtdepth.core.classes import CITYSCAPES_LABEL_IDS, ClassTable
from mtdepth.demo.figures import Panel, depth_panel, labels_panel, save_grid
from mtdepth.images import read_image

SIZE = 24, 80


def flat(value):
    return np.full(SIZE, value, np.float32)


def stripes(*indices):
    return np.tile(np.resize(np.uint8(indices), SIZE[1]), (SIZE[0], 1))


@pytest.fixture
def draw(tmp_path, monkeypatch):
    """Saves a grid, and gives matplotlib's figure of it."""
    figures, savefig = [], Figure.savefig

    def keep(figure, *arguments, **options):
        figures.append(figure)
        savefig(figure, *arguments, **options)

    def drawn(rows):
        save_grid(tmp_path / "figure.png", rows)
        return figures[-1]

    monkeypatch.setattr(Figure, "savefig", keep)
    return drawn


def bars(figure):
    return [axes for axes in figure.axes if axes.axison]


def color_at_tick(bar, text):
    (tick,) = (label for label in bar.get_xticklabels() if label.get_text() == text)
    colors = bar.images[0].get_array()[0]
    return colors[round(tick.get_position()[0] * (len(colors) - 1))].astype(int)


@pytest.mark.parametrize("nearest_m", [2.0, 1.3])
@pytest.mark.parametrize("metres", [2, 5, 20, 50])
def test_a_depth_has_the_colour_of_its_tick(draw, nearest_m, metres):
    panel = depth_panel(flat(metres), nearest_m)
    (bar,) = bars(draw([{"depth": panel}]))
    assert abs(color_at_tick(bar, str(metres)) - panel.pixels[0, 0]).max() <= 2


@pytest.mark.parametrize(("predicted_m", "tick"), [(10, "0"), (8, "20"), (13, "30"), (40, "≥50")])
def test_an_error_has_the_colour_of_its_tick(draw, predicted_m, tick):
    panel = panels.error(flat(predicted_m), flat(10))
    (bar,) = bars(draw([{"error": panel}]))
    assert abs(color_at_tick(bar, tick) - panel.pixels[0, 0]).max() <= 4


def test_a_lone_point_of_truth_is_thickened_and_the_rest_is_black():
    truth_m = flat(0)
    truth_m[10, 10] = 5
    for panel in panels.depth(truth_m), panels.error(flat(5), truth_m):
        assert (panel.pixels.max(2) > 10).sum() == 15
        assert (panel.pixels[8:13, 9:12] == panel.pixels[10, 10]).all()


def test_panels_that_are_compared_share_one_bar_with_its_unit(draw):
    rows = [
        {
            "true": panels.depth(flat(metres)),
            "predicted": panels.depth(flat(30)),
            "error": panels.error(flat(30), flat(metres)),
        }
        for metres in (4, 60)
    ]
    titles = [bar.get_xlabel() for bar in bars(draw(rows))]
    assert titles == ["Depth (m)", "Relative error of depth (%)"]


def test_the_legend_has_each_class_that_shows_once_in_its_colour(draw):
    rows = [
        {"labels": labels_panel(stripes(*indices), CITYSCAPES_LABEL_IDS)}
        for indices in ((13, 255), (0, 13))
    ]
    figure = draw(rows)
    assert [text.get_text() for text in figure.texts] == ["labels", "road", "car", "no label"]
    colors = [np.multiply(swatch.get_facecolor()[:3], 255) for swatch in figure.artists]
    assert np.allclose(colors, [(128, 64, 128), (0, 0, 142), (0, 0, 0)])


@pytest.mark.parametrize("name", ["c", "a rather long name of a class " * 4])
def test_many_names_stay_on_the_page_and_apart(draw, name):
    classes = ClassTable.from_names([f"{name}{index}" for index in range(40)])
    figure = draw([{"labels": labels_panel(stripes(*range(40)), classes)}])
    boxes = [part.get_window_extent() for part in (*figure.texts, *figure.artists, *figure.axes)]
    assert len(boxes) == 82
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(box.x0 >= -0.01 and box.x1 <= 7.01 * figure.dpi for box in boxes)


def test_names_that_look_like_markup_stay_text(draw):
    names = [r"$\no_such_symbol$", "_hidden", "a_b 50%"]
    panel = labels_panel(stripes(0, 1, 2), ClassTable.from_names(names))
    assert [text.get_text() for text in draw([{"$x^$": panel}]).texts] == ["$x^$", *names]


def test_a_pdf_has_truetype_text_and_whole_pictures_and_is_the_same_each_time(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (375, 1242, 3), np.uint8)
    for name in "a.pdf", "b.pdf":
        save_grid(tmp_path / name, [{"left": Panel(image), "right": Panel(image)}], "A caption")
    content = (tmp_path / "a.pdf").read_bytes()
    assert content == (tmp_path / "b.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content
    assert set(re.findall(rb"/Width (\d+)", content)) == {b"1242"}


def test_a_png_shows_every_row_whatever_its_shape(tmp_path):
    colors = (200, 0, 0), (0, 200, 0)
    rows = [
        {"image": Panel(np.full((height, 100, 3), color, np.uint8))}
        for height, color in zip((20, 60), colors, strict=True)
    ]
    save_grid(tmp_path / "a.png", rows)
    low, tall = ((read_image(tmp_path / "a.png") == color).all(2).sum() for color in colors)
    assert tall / low == pytest.approx(3, rel=0.02)


def test_an_enlarged_detail_keeps_the_legend_and_blends_no_colours():
    panel = labels_panel(stripes(0, 13), CITYSCAPES_LABEL_IDS)
    detailed = panels.with_details({"labels": panel}, flat(1))["labels"]
    assert detailed.legend == panel.legend
    colors = np.unique(detailed.pixels.reshape(-1, 3), axis=0).tolist()
    assert colors == [[0, 0, 142], [128, 64, 128], [255, 0, 0]]
