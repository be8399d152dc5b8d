"""Runs the commands and Python examples of the docs, on small data and with tiny networks."""

import io
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import cv2
import nbclient
import nbformat
import numpy as np
import pytest
from plyfile import PlyData

import mtdepth
from mtdepth.core.classes import CITYSCAPES_LABEL_IDS
from mtdepth.data.published import PUBLISHED
from mtdepth.demo.drive import Drive, weaving_path
from mtdepth.demo.street import Street
from mtdepth.geometry.camera import Camera
from mtdepth.images import read_depth, read_image, write_image
from mtdepth.io.video import video_writer
from tests import layouts
from tests.data.mirror import serve
from tests.flags import last_wins
from tests.inference import cameras
from tests.rigs import bags, synthetic
from tests.support import ROOT, SIZE, TINY, read, tiny

PAGES = {path.stem: path for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
PAGES["ablations"] = ROOT / "experiments/ablations.md"
BRIEF = ["--steps=2"]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


class Reader:
    """Follows a page from top to bottom in the current folder, adding flags that make it small."""

    def __init__(self, cli, monkeypatch):
        self.cli, self.monkeypatch, self.names = cli, monkeypatch, {}

    def follow(self, page, **added):
        added = {"train": [*TINY, *BRIEF], "run_table": ["--", *SIZE, *BRIEF], **added}
        for language, text in blocks(page):
            if language == "python":
                exec(text, self.names)
                continue
            for line in text.splitlines():
                program, *arguments = shlex.split(line, comments=True)
                getattr(self, program.replace("source", "shell"))(arguments, added)

    def mtdepth(self, arguments, added):
        more = added.get(arguments[0], [])
        self.cli(*last_wins(*arguments, *(more(arguments) if callable(more) else more)))

    def python(self, arguments, added):
        _, module, *flags = arguments
        self.monkeypatch.setattr(
            sys, "argv", [module, *flags, *added.get(module.split(".")[-1], [])]
        )
        with pytest.raises(SystemExit) as ending:
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        assert ending.value.code == 0

    def make(self, arguments, added):
        """Its set-up needs the network, so only the recipe's last command is followed."""
        plan = subprocess.run(
            ["make", "-nsB", *arguments], cwd=ROOT, capture_output=True, text=True
        )
        assert plan.returncode == 0 and "pip install" in plan.stdout
        program, *flags = shlex.split(plan.stdout.splitlines()[-1])
        if program.endswith("mtdepth"):
            self.mtdepth(flags, added)

    def shell(self, arguments, added):
        assert arguments == [".venv/bin/activate"]

    def sbatch(self, arguments, added):
        stand_ins = {
            "scontrol": "printf 'node1\\nnode2\\n'",
            "srun": 'SLURM_PROCID=1 exec "$@"',
            "mtdepth": 'printf "%s\\0" "$TF_CONFIG" "$@"',
        }
        for name, body in stand_ins.items():
            layouts.write_text(Path("bin", name), f"#!/bin/sh\n{body}\n")
            Path("bin", name).chmod(0o755)
        environment = os.environ | {
            "PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}",
            "SLURM_JOB_NODELIST": "n",
        }
        output = subprocess.check_output(
            ["bash", ROOT / arguments[0], *arguments[1:]], env=environment, text=True
        )
        config, *given, _ = output.split("\0")
        assert json.loads(config) == {
            "cluster": {"worker": ["node1:29500", "node2:29500"]},
            "task": {"type": "worker", "index": 1},
        }
        assert given == ["train", *arguments[1:]]


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    yield from serve(tmp_path, monkeypatch)


@pytest.fixture
def reader(cli, mirror, kitti, cityscapes, tmp_path, monkeypatch):
    """An empty folder, from which the lists, KITTI and the default teacher can be fetched."""
    lists = {
        "eigen_train": "train",
        "kitti_train": "kitti_train",
        "eigen_test": "test",
        "eigen_val": "kitti_train",  # as in the real lists, both splits use the same drives
        "kitti_test": "test",
    }
    for name in PUBLISHED:
        own = (
            cityscapes / "train.txt"
            if "cityscapes" in name
            else kitti / f"{lists.get(name, 'val')}.txt"
        )
        mirror.publish(name, own.read_text() + "\n")
    archives = {f"/{d.name[:-5]}/{d.name}.zip": d.rglob("*.*") for d in kitti.glob("2011_*/*_sync")}
    archives |= {f"/{day.name}_calib.zip": day.glob("*.txt") for day in kitti.glob("2011_*")}
    for address, files in archives.items():
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for path in files:
                archive.write(path, path.relative_to(kitti))
        mirror.files[address] = buffer.getvalue()
    teacher = layouts.segformer(tmp_path / "hub", CITYSCAPES_LABEL_IDS.names)
    monkeypatch.setattr("mtdepth.io.hub.fetch", lambda name, part, fix: teacher / part)
    return Reader(cli, monkeypatch)


def test_every_page_with_commands_is_followed_here():
    source = Path(__file__).read_text()
    assert {page for page in PAGES if blocks(page)} == set(
        re.findall(r'\.follow\(\s*"([\w-]+)"', source)
    )


@pytest.mark.slow
@pytest.mark.usefixtures("eager")
def test_reproducing_trains_and_scores_every_row_and_draws_every_figure(
    reader, kitti2015, cityscapes
):
    Path("kitti2015").symlink_to(kitti2015)
    shutil.copytree(cityscapes, "cityscapes", ignore=shutil.ignore_patterns("labels"))
    reader.follow("reproducing", draw_figures=["--count=1"])
    for table, rows in ("2", 5), ("3", 10), ("4", 4):
        assert len(Path(f"runs/table{table}.csv").read_text().splitlines()) == 1 + rows
    assert len(list(Path("runs").glob("*/*/seed0/status.json"))) == 14
    tuned = read("runs/table2/cityscapes_eigen_semantic/seed0/recipe.json")
    assert tuned["inputs"]["init_from"].endswith("pretrain_semantic/seed0")
    assert all(read_image(f"figures/figure{number}.png").std() > 10 for number in range(3, 10))


@pytest.mark.slow
def test_the_readme_demo_learns_and_the_tutorial_and_notebooks_run_on_it(reader):
    reader.follow("README", demo=["--steps=150"])
    reader.follow("tutorial", demo=["--steps=150"])
    assert Path("first.onnx").exists() and Path("results/001000.ply").exists()
    result = read("demo/demo.json")
    assert result["abs_rel"] < result["constant_abs_rel"] / 2 and result["miou"] > 0.4
    height, width, _ = read_image("demo/demo.png").shape
    assert height > 3 * 128 and width >= 4 * 384
    assert Path("demo/saved_model/saved_model.pb").exists()
    together = nbformat.v4.new_notebook()
    for path in ROOT.glob("notebooks/*.ipynb"):
        cells = nbformat.read(path, 4).cells
        assert not any(cell.get("outputs") for cell in cells)
        # One kernel imports TensorFlow once; %reset keeps the notebooks apart.
        together.cells += [nbformat.v4.new_code_cell("%reset -f"), *cells]
    nbclient.execute(together, cwd="demo", kernel_name="python3")


@pytest.mark.usefixtures("eager")
def test_the_data_page_trains_a_teacher(reader, street):
    shutil.copytree(street, "labelled", ignore=shutil.ignore_patterns("right", "calibration.json"))
    shutil.copytree(street, "rig", ignore=shutil.ignore_patterns("labels"))
    reader.follow("data")
    assert len(list(Path("rig/labels").glob("*/*.png"))) == 24


@pytest.mark.usefixtures("eager")
def test_the_training_page_extends_a_run(reader, street, video):
    Path("rig").symlink_to(street)
    Path("dashcam").symlink_to(video)
    steps = iter(["--steps=2", "--steps=3", "--steps=1", "--steps=1"])
    reader.follow("training", train=lambda arguments: [*TINY, next(steps)])
    assert read("runs/rig/status.json")["resumed_from"] == 2
    assert len(read("runs/more/frames.json")["samples"]) == 21


def test_the_extension_guide(reader, street, monkeypatch):
    for table in "ENCODERS", "LOSSES":
        monkeypatch.setattr(f"mtdepth.plugins.{table}", {})
    Path("rig").symlink_to(street)
    Path("experiments").symlink_to(ROOT / "experiments")
    reader.names["__name__"] = "__main__"
    reader.follow("extending")
    assert len(list(Path("results").glob("*.depth.png"))) == 12
    assert set(read("runs/small/recipe.json")["plugins"]) == {"encoder small_net", "loss gentle"}


@pytest.mark.slow
@pytest.mark.usefixtures("eager")
def test_the_ablations_page(reader, street):
    Path("rig").symlink_to(street)
    Path("held_out.txt").write_text("left/000000.png\nleft/000001.png")
    reader.follow("ablations", ablate=["--", *TINY, "--steps=1"])
    table = re.findall(r"^\| (\w+) +\| +(\d+\.\d+)", reader.cli.capfd.readouterr().out, re.M)
    assert len(table) == 11 and len({error for _, error in table}) > 1
    assert len(read("runs/ablations/hints/seed0/frames.json")["samples"]) == 10


def test_the_api_reference_has_every_public_name():
    documented = re.findall(r"^::: .*\.(\w+)$", PAGES["api"].read_text(), re.M)
    assert set(mtdepth.__all__) <= set(documented)


def test_the_evaluation_and_inference_pages(reader, run, kitti, unseen):
    Path("kitti").symlink_to(kitti)
    for name in "eigen", "rig":
        shutil.copytree(run, f"runs/{name}")
    write_image(Path("frames/street.png"), read_image(unseen / "left/000100.png"))
    for name in "held_out", "other_car":
        Path(name).symlink_to(unseen)
    anonymous = Path("test_depth_prediction_anonymous")
    write_image(anonymous / "image/0000000000.png", read_image(unseen / "left/000100.png"))
    layouts.write_text(anonymous / "intrinsics/0000000000.txt", "168 0 143.5 0 168 43 0 0 1")
    reader.follow("evaluation")
    assert zipfile.ZipFile("submission.zip").namelist() == ["0000000000.png"]
    reader.follow("inference")
    assert read("eigen.json")["max_depth_m"] == 50 and len(list(Path("results").glob("[!.]*"))) == 7


def test_the_installing_page(reader, unseen):
    """test_installing.py builds the small install, and checks the page's pip commands."""
    Path("model.onnx").symlink_to(ROOT / "tests/fixtures/format1/model.onnx")
    Path("frames").symlink_to(unseen / "left")
    reader.follow("installing")
    assert len(list(Path("results").glob("*.depth.png"))) == 4


@pytest.mark.slow
def test_the_gpu_page(reader):
    reader.cli = lambda *words, cli=reader.cli: reader.names.update(output=cli(*words))
    reader.follow("gpu", doctor=["--recipes=tiny"])
    assert re.search(r"^tiny +2 x 320x96 .* GB .* (hours|days)$", reader.names["output"], re.M)


def test_the_live_page(reader, run, video, monkeypatch):
    shutil.copytree(run, "runs/rig")
    Path("test_drive").symlink_to(video)
    Path("experiments").symlink_to(ROOT / "experiments")
    frames = [read_image(path) for path in sorted(video.glob("frames/a/*"))]
    synthetic.write_video(Path("drive.mp4"), frames)
    monkeypatch.setattr("cv2.VideoCapture", lambda number: cameras.Interrupted(frames[0]))
    with cameras.serve(file=Path("drive.mp4").read_bytes()) as url:
        cli = reader.cli
        reader.cli = lambda *words: cli(*(url if "://" in word else word for word in words))
        reader.follow("live")
    assert len(list(Path("live").glob("*.preview.mp4"))) == 2
    assert len(list(Path("live").glob("http*/*.labels.png"))) == 12
    assert len(list(Path("results/drive").glob("*.labels.png"))) == 12


@pytest.mark.slow
def test_the_deployment_page(reader, run, street, unseen):
    for name, folder in {"runs/rig": run, "rig": street, "held_out": unseen}.items():
        shutil.copytree(folder, name)
    shutil.copy(unseen / "left/000100.png", "frame.png")
    reader.follow("deploying")
    expected = mtdepth.load(run).predict(read_image("frame.png")).depth_m
    np.testing.assert_allclose(reader.names["depth_m"][0], expected, rtol=1e-3)
    assert np.median(abs(read_depth("results/000100.depth.png") / expected - 1)) < 0.03


def test_the_report_page(reader, run, unseen):
    shutil.copytree(unseen, "held_out", ignore=shutil.ignore_patterns("depth"))
    shutil.copytree(run, "runs/rig")
    Path("runs/other").symlink_to(ROOT / "tests/fixtures/format1/model.onnx")
    reader.follow("report")
    assert [row["truth"] for row in read("report.json")] == ["hints", "hints"]
    assert "Error by distance" in reader.names["by_distance"]


@pytest.mark.slow
@pytest.mark.usefixtures("eager")
def test_the_distilling_page(reader, street, unseen):
    Path("rig").symlink_to(street)
    Path("photos").symlink_to(unseen / "left")
    reader.follow("distilling")
    model = mtdepth.load("tiny.onnx")
    assert model.recipe.name == "tiny" and len(model.card.trained_on) == 2 * 12 + 4


@pytest.mark.slow
@pytest.mark.usefixtures("eager")
def test_the_recipes_page(reader, street, video, kitti, kitti2015):
    folders = {"stereo": street, "video": video, "kitti": kitti, "kitti2015": kitti2015}
    for name, folder in (folders | {"experiments": ROOT / "experiments"}).items():
        Path(name).symlink_to(folder)
    shutil.copy(kitti / "test.txt", "test.txt")
    reader.follow("recipes", sample_table=["--seeds=0", "--", *TINY, "--steps=1"])
    taught = read("runs/sample/tiny_taught/seed0/recipe.json")
    assert taught["inputs"]["teacher"].endswith("best/seed0") and taught["recipe"]["name"] == "tiny"
    assert not read("runs/sample/fast_without_labels/seed0/recipe.json")["recipe"]["semantic"]
    assert read("runs/best/recipe.json")["recipe"]["encoder"] == "dinov2_base"


@pytest.mark.slow
def test_the_performance_page(reader, kitti):
    Path("kitti").symlink_to(kitti)
    added = {"speed": ["--only=scoring", "--scale=0.01"]}
    reader.follow("performance", replay_prepare=["--trial", "--recipes=fast"], **added)
    output = reader.cli.capfd.readouterr().out
    assert len(re.findall(r"Scoring 7 Eigen frames.*\dx \|", output)) == 2
    with np.load("replay/fast.npz") as program:
        about, module = json.loads(str(program["about"])), program["module"].tobytes().decode()
    signature = re.search(r"@main\((.*?)\) ->", module, re.S)[1]
    assert len(re.findall(r"%arg\d+:", signature)) == about["inputs"] + len(about["variables"])
    assert about["cpu_losses"][-1] < about["cpu_losses"][0]


@pytest.mark.slow
def test_a_new_user_gets_metres_from_raw_frames(reader):
    """A rig with barrel distortion and a tilted right camera, 300 mm wide."""
    matrix, distortion = (
        np.array([[200, 0, 146], [0, 200, 44], [0, 0, 1.0]]),
        np.array([-0.3, 0.08, 0, 0, 0]),
    )
    tilt, ideal = cv2.Rodrigues(np.array([0.02, 0, 0]))[0], Camera(440, 160, 200, 200, 220, 76, 0.3)
    grid = np.float32(np.dstack(np.mgrid[:96, :288][::-1])).reshape(-1, 1, 2)
    sources = [
        cv2.undistortPoints(grid, matrix, distortion, R=rotation, P=ideal.matrix).reshape(
            96, 288, 2
        )
        for rotation in (np.eye(3), tilt.T)
    ]

    def raw(street, view):
        return cv2.remap(street.render(ideal, 0.3 * view)[0], sources[view], None, cv2.INTER_LINEAR)

    with video_writer(Path("drive.mp4"), 10) as write:
        for street in map(Street.random, range(40)):
            write(np.hstack([raw(street, 0), raw(street, 1)]))
    file = cv2.FileStorage("stereo.yml", cv2.FILE_STORAGE_WRITE)
    values = {"M1": matrix, "D1": distortion, "M2": matrix, "D2": distortion, "R": tilt}
    for key, value in {**values, "T": np.array([[-300.0], [0], [0]])}.items():
        file.write(key, value)
    file.release()
    write_image(Path("raw.png"), raw(Street.random(999), 0))

    reader.follow(
        "your-own-camera", train=[*TINY, "--channels=0.25", "--batch_size=8", "--steps=200"]
    )
    camera = Camera.read(Path("results/raw.camera.json"))
    assert abs(camera.fx / 200 - 1) > 0.05 and camera.baseline_m == pytest.approx(0.3)
    truth_m = Street.random(999).render(camera)[1]
    near = (truth_m > 0) & (truth_m < 30)
    for depth_m in read_depth("results/raw.depth.png"), reader.names["depth_m"][0]:
        assert np.median(abs(depth_m[near] / truth_m[near] - 1)) < 0.1
    points = PlyData.read("results/raw.ply")["vertex"]
    assert np.median(
        points["y"][(points["z"] < 12) & (abs(points["x"]) < 2) & (points["y"] > 1)]
    ) == pytest.approx(1.6, abs=0.15)


@pytest.mark.slow
def test_a_dashcam_its_lens_and_its_height_give_an_onnx_model_in_metres(reader, monkeypatch):
    """The lens has barrel distortion, and is 1.3 m over the road."""
    matrix, distortion = np.array([[200, 0, 146], [0, 200, 44], [0, 0, 1.0]]), [-0.2, 0.05, 0, 0, 0]
    ideal, grid = Camera(400, 130, 200, 200, 200, 60), np.float32(np.mgrid[:96, :288][::-1])
    points = np.dstack(grid).reshape(-1, 1, 2)
    source = cv2.undistortPoints(points, matrix, np.array(distortion), P=ideal.matrix)
    path = weaving_path([0.8] * 50, height_m=1.3)
    for name, seed, poses in ("dashcam", 1, path), ("tuesday", 2, path[:8]):
        images = (Drive.random(seed).render(ideal, pose)[0] for pose in poses)
        raw = (cv2.remap(x, source.reshape(96, 288, 2), None, cv2.INTER_LINEAR) for x in images)
        synthetic.write_video(Path(f"{name}.mp4"), raw)
    lens = synthetic.opencv(camera_matrix=matrix, dist_coeffs=np.array(distortion, float))
    Path("lens.yml").write_text(lens)

    monkeypatch.setattr("mtdepth.demo.tour.DRIVES", 1)
    monkeypatch.setattr("mtdepth.demo.tour.RECIPE", tiny("fast", height=32, width=96))
    steps = iter(["--steps=200", "--steps=1"])
    small = [*TINY, "--channels=0.25", "--batch_size=8"]
    reader.follow("one-camera", demo=["--steps=1"], train=lambda _: [*small, next(steps)])
    assert Path("video_demo/train/frames").is_dir() and read("video_demo/demo.json")["frames"] == 20
    truth_m = Drive.random(1).render(Camera.read(Path("car/calibration.json"), False), path[0])[1]
    near = (truth_m > 0) & (truth_m < 30)
    assert np.median(abs(reader.names["depth_m"][0][near] / truth_m[near] - 1)) < 0.1
    assert any("tuesday" in name for name in read("runs/tuesday/frames.json")["samples"])


def test_the_recordings_page(reader):
    for day, name in enumerate(["monday", "tuesday"]):
        synthetic.write_video(
            Path(f"{name}.mp4"), map(synthetic.small, range(9 * day, 9 * day + 5))
        )
        Path(f"{name}.csv").write_text("time_s,speed_m_s\n0,10\n1,10\n")
    matrix = [50, 0, 32, 0, 50, 24, 0, 0, 1]
    lens = {"camera_matrix": np.reshape(matrix, (3, 3)) * 1.0, "dist_coeffs": np.zeros(5)}
    Path("lens.yml").write_text(synthetic.opencv(**lens))
    messages = [("/camera/camera_info", 0, bags.camera_info((64, 48), matrix))]
    for number in range(3):
        messages.append(("/camera/image_raw", number / 2, bags.image(synthetic.small(number))))
        messages.append(("/odom", number / 2, bags.odometry(1)))
    bags.write(Path("robot.bag"), messages)
    reader.follow("recordings")
    for folder, frames, logs in ("dashcam", 10, 0), ("week", 10, 2), ("robot", 3, 1):
        assert len(mtdepth.open_dataset(folder).samples) == frames
        assert len(list(Path(folder).glob("speed/*.csv"))) == logs


@pytest.mark.usefixtures("eager")
def test_the_motion_page(reader, mirror, video):
    Path("video").symlink_to(video)
    root = layouts.kitti_drive(Path("kitti"))
    mirror.publish("eigen_zhou_train", (root / "zhou.txt").read_text() + "\n")
    Path("experiments").symlink_to(ROOT / "experiments")
    reader.follow("motion")
    assert len(read("runs/eigen_video/frames.json")["samples"]) == 12
    table = re.findall(r"Vehicles +\| (\w+).*?\| +([\d.]+) \|", reader.cli.capfd.readouterr().out)
    assert float(dict(table)["With"]) > float(dict(table)["Motion"])
