"""Black borders, and the user's mask.png."""

import cv2
import numpy as np
import onnxruntime
import plyfile
import pytest
import tensorflow as tf

import mtdepth
from mtdepth.data.augment import augment
from mtdepth.geometry import masks
from mtdepth.images import read_depth, read_image, resize_nearest, write_image
from mtdepth.losses.objective import loss_terms
from tests.support import TINY, random_batch, store_of, tiny

ROWS, COLUMNS = np.mgrid[:96, :288]
OVAL = ((COLUMNS - 144) / 156) ** 2 + ((ROWS - 48) / 54) ** 2 < 1
BARS = (ROWS >= 10) & (ROWS < 86)
ABOVE_BONNET = ROWS < 78


def paint(folder, shown, value=0):
    for path in folder.glob("[lr][ei]*/*.png"):
        write_image(path, np.where(shown[..., None], read_image(path), value))


@pytest.mark.parametrize("shown", [OVAL, BARS, COLUMNS >= 5])
@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_border_is_found_to_within_a_few_pixels(street, tmp_path, shown, suffix):
    path = tmp_path / f"a{suffix}"
    write_image(path, np.where(shown[..., None], read_image(street / "left/000000.png"), 0))
    found = masks.without_border(read_image(path))
    assert np.mean(found & ~shown) <= (0 if suffix == ".png" else 0.002)
    assert found[cv2.erode(shown.astype(np.uint8), np.ones((5, 5))) > 0].all()


def test_a_shadow_a_black_thing_inside_and_a_dark_frame_are_no_border(street):
    image = read_image(street / "left/000000.png")
    shadowed = (image * np.clip((COLUMNS - 30) / 100, 0, 1)[..., None]).astype(np.uint8)
    with_thing = cv2.rectangle(image.copy(), (100, 30), (160, 70), (0, 0, 0), -1)
    ragged = 20 + np.random.default_rng(0).integers(0, 24, 16).repeat(6)[:, None]
    in_deep_shade = np.where((ragged > COLUMNS)[..., None], 0, image)
    lamp = cv2.circle(image * 0, (144, 48), 30, (255, 255, 255), -1)
    blue_sky = np.where(BARS[..., None], image, np.uint8([0, 0, 50]))
    for picture in (
        image,
        lamp,
        blue_sky,
        in_deep_shade,
        shadowed,
        with_thing,
        image // 40,
        image * 0,
    ):
        assert masks.without_border(picture) is None


@pytest.mark.parametrize("name", ["paper", "fast"])
def test_hidden_pixels_change_no_loss_and_get_no_gradient(name):
    recipe, random = tiny(name), np.random.default_rng(0)
    batch = random_batch(recipe)
    batch["draws"][:, 0] = 0, 1  # one pair is mirrored
    repainted = dict(batch)
    for frame, hidden in ("left", np.s_[:, 40:, :24]), ("right", np.s_[:, 16:, 48:]):
        shown = np.ones_like(batch[f"{frame}.labels"], bool)
        shown[hidden], batch[f"{frame}.labels"][hidden], batch[f"{frame}.hints"][hidden] = 0, 255, 0
        batch[f"{frame}.mask"] = repainted[f"{frame}.mask"] = shown
        repainted[frame] = np.where(shown, batch[frame], 255 - batch[frame])
    scales, views = (4, 2) if name == "paper" else (1, 1)
    outputs = {
        f"disparity_{s}": random.uniform(0.01, 0.2, (2, 64 >> s, 64 >> s, views))
        for s in range(scales)
    }
    outputs["logits"] = random.normal(size=(2, 64, 64, 5))
    outputs = {key: tf.constant(values, tf.float32) for key, values in outputs.items()}
    targets = augment(batch, recipe)
    with tf.GradientTape() as tape:
        tape.watch(outputs)
        terms = loss_terms(outputs, targets, recipe)
    gradients = tape.gradient(terms, outputs)
    hidden = targets["left.mask"].numpy()[..., 0] == 0
    for key in "disparity_0", "logits":
        size = abs(gradients[key].numpy()[..., 0])
        assert not size[hidden].any() and np.mean(size[~hidden] > 0) > 0.8
    others = loss_terms(outputs, augment(repainted, recipe), recipe)
    assert {key: float(x) for key, x in others.items()} == pytest.approx(
        {key: float(x) for key, x in terms.items()}, rel=1e-6
    )


def test_one_bordered_pair_loses_its_hints_and_labels_there_and_no_other_does(own_street):
    for side in "left", "right":
        path = own_street / side / "000000.png"
        write_image(path, np.where(OVAL[..., None], read_image(path), 0))
    store = store_of(mtdepth.open_dataset(own_street), 96, 288, 0.3)
    bordered, plain = (store.arrays(record) for record in store.records[:2])
    for frame in "left", "right":
        hints, labels = bordered[f"{frame}.hints"], bordered[f"{frame}.labels"]
        assert not hints[~OVAL].any() and (labels[~OVAL] == 255).all()
        assert np.mean(hints[OVAL] > 0) > 0.5 and plain[f"{frame}.mask"].all()
    assert store.mask() is None


def test_a_border_that_meets_black_shadows_is_found_from_the_whole_dataset(own_street):
    random = np.random.default_rng(0)
    for path in own_street.glob("left/*.png"):
        lit = resize_nearest(random.random((24, 72)) > 0.4, 96, 288)
        write_image(path, np.where((OVAL & lit)[..., None], read_image(path), 0))
    assert masks.without_border(read_image(path)) is None
    found = mtdepth.open_dataset(own_street).borders[0]
    assert not found[~OVAL].any() and found[OVAL].mean() > 0.95


def test_any_model_gives_a_border_no_depth_and_no_points(cli, run, own_street, tmp_path):
    paint(own_street, OVAL)
    cli("predict", own_street / "left/000000.png", model=run, out=tmp_path, outputs="depth,cloud")
    depth_m = read_depth(tmp_path / "000000.depth.png")
    assert not depth_m[~OVAL].any() and np.mean(depth_m[OVAL] > 0) > 0.95
    points = plyfile.PlyData.read(tmp_path / "000000.ply")["vertex"]
    assert len(points.data) > 1000 and points["green"].min() > 0


def test_a_users_mask_goes_with_the_model_into_exports_and_scores(cli, own_street, tmp_path):
    paint(own_street, ABOVE_BONNET, 70)
    write_image(own_street / "mask.PNG", ABOVE_BONNET[::2, ::2].astype(np.uint8))
    assert "18.8% of 12 images" in cli("check", data=own_street)
    run, exported = tmp_path / "run", tmp_path / "model.onnx"
    cli("train", *TINY, data=own_street, out=run, steps=2)
    cli("export", model=run, out=exported)
    image = read_image(own_street / "left/000000.png")
    alone = onnxruntime.InferenceSession(exported).run(["depth_m"], {"image": image[None]})[0][0]
    for depth_m in alone, *(mtdepth.load(x).predict(image).depth_m for x in (run, exported)):
        assert np.array_equal(depth_m > 0, ABOVE_BONNET)
    larger = mtdepth.load(run).predict(resize_nearest(image, 192, 576), same_camera=True)
    assert np.array_equal(larger.depth_m[::2, ::2] > 0, ABOVE_BONNET)
    other_camera = mtdepth.load(run).predict(image, 168, camera_height_m=1.6, pitch_deg=0)
    assert other_camera.depth_m[-9].all()

    def score():
        return mtdepth.evaluate("stereo", own_street, model=run, allow_overlap=True)["abs_rel"]

    before = score()
    for path in own_street.glob("depth/*"):
        write_image(path, np.where(ABOVE_BONNET, read_depth(path) * 256, 99).astype(np.uint16))
    assert score() == before


@pytest.mark.parametrize(
    ("mask", "cause"),
    [(~ABOVE_BONNET, "inverted"), (ABOVE_BONNET[:, :96], "96x96"), (ROWS >= 0, "hides nothing")],
)
def test_a_wrong_mask_is_refused(cli, own_street, mask, cause):
    write_image(own_street / "mask.png", mask.astype(np.uint8) * 255)
    assert cause in cli.refused("check", data=own_street)
