"""The synthetic street, laid out as the public datasets unpack, and a stand-in for SegFormer."""

import dataclasses
import json

import numpy as np

from mtdepth.core.classes import CITYSCAPES_LABEL_IDS
from mtdepth.demo.drive import Drive, camera_pose, weaving_path
from mtdepth.demo.street import CLASSES, Street
from mtdepth.geometry.camera import Camera
from mtdepth.images import encode_depth, resize_bilinear, resize_nearest, write_image

DAYS = {
    "2011_09_26": Camera(310, 94, 180.0, 180.0, 152.0, 43.0, 0.5327),
    "2011_09_28": Camera(306, 92, 176.0, 176.0, 151.0, 45.0, 0.5373),
}
DRIVES = {
    "train": ["2011_09_26_drive_0005", "2011_09_28_drive_0001"],
    "kitti_train": ["2011_09_26_drive_0001"],
    "val": ["2011_09_26_drive_0035"],
    "test": ["2011_09_26_drive_0002"],
}
FRAMES = 3
TRAIN_IDS = np.array([CITYSCAPES_LABEL_IDS.names.index(name) for name in CLASSES.names], np.uint8)
LABEL_IDS = np.array(CITYSCAPES_LABEL_IDS.ids, np.uint8)[TRAIN_IDS]
FULL_KITTI = Camera(1242, 375, 721.5377, 721.5377, 609.6, 172.9, 0.54)
FULL_CITYSCAPES = Camera(2048, 1024, 2262.52, 2265.3, 1096.98, 513.137, 0.209313)


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _labels_folder(root):
    write_text(root / "labels/classes.json", '{"classes": "cityscapes_train_ids"}')


def _kitti_calibrations(root):
    for day, c in DAYS.items():
        projections = [
            f"P_rect_0{i}: {c.fx} 0 {c.cx} {shift} 0 {c.fy} {c.cy} 0 0 0 1 0"
            for i, shift in ((2, 0), (3, -c.fx * c.baseline_m))
        ]
        lines = ["calib_time: 09-Jan-2012 13:57:47", "R_rect_00: 1 0 0 0 1 0 0 0 1", *projections]
        write_text(
            root / day / "calib_cam_to_cam.txt",
            "\n".join([*lines, f"S_rect_02: {c.width} {c.height}"]),
        )
        for name in "calib_velo_to_cam.txt", "calib_imu_to_velo.txt":
            write_text(root / day / name, "R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n")


def kitti_drive(root):
    """KITTI raw with one moving drive. zhou.txt lists both its views, as monodepth2 does."""
    _kitti_calibrations(root)
    camera, folder, lines = DAYS["2011_09_26"], "2011_09_26/2011_09_26_drive_0009_sync", []
    for number, pose in enumerate(weaving_path([1] * 7, height_m=1.65)):
        for view, side, x_m in (2, "l", 0), (3, "r", camera.baseline_m):
            image = Drive.random(1).render(camera, pose @ camera_pose((x_m, 0, 0)))[0]
            write_image(root / folder / f"image_0{view}/data/{number:010d}.png", image)
            lines += [f"{folder} {number} {side}"] if 0 < number < 7 else []
    write_text(root / "zhou.txt", "\n".join(lines))
    return root


def kitti_raw(root):
    """With NAME.txt for each key of DRIVES, which say .jpg as the published lists do."""
    _kitti_calibrations(root)
    _labels_folder(root)
    seeds = iter(range(200, 300))
    for name, drives in DRIVES.items():
        lines = []
        for drive in drives:
            camera, folder = DAYS[drive[:10]], f"{drive[:10]}/{drive}_sync"
            for frame in (f"{number:010d}" for number in range(FRAMES)):
                street, paths = Street.random(next(seeds)), []
                for view, x_m in (3, camera.baseline_m), (2, 0):
                    image, z, labels = street.render(camera, x_m)
                    path = f"{folder}/image_0{view}/data/{frame}"
                    write_image(root / f"{path}.png", image)
                    write_image(root / "labels" / f"{path}.png", TRAIN_IDS[labels])
                    paths.insert(0, f"{path}.jpg")
                lines.append(" ".join(paths))
                improved = f"val/{drive}_sync/proj_depth/groundtruth/image_02/{frame}.png"
                write_image(root / improved, encode_depth(z))
                # KITTI's convention counts pixels from 1.
                (row, column), forward = np.nonzero(z), z[z > 0]
                left = -(column + 1 - camera.cx) / camera.fx * forward
                up = -(row + 1 - camera.cy) / camera.fy * forward
                scan = root / folder / f"velodyne_points/data/{frame}.bin"
                scan.parent.mkdir(parents=True, exist_ok=True)
                np.float32([forward, left, up, 0 * up]).T.tofile(scan)
        write_text(root / f"{name}.txt", "\n".join(lines))
    return root


def _enlarged(seed, camera):
    """A street at a dataset's full size, rendered at a quarter of it to save time."""
    size = camera.height, camera.width
    small = camera.resized(camera.width // 4, camera.height // 4)
    image, depth_m, labels = Street.random(seed).render(small)
    depth_m = resize_nearest(depth_m, *size)
    disparity_px = np.where(depth_m > 0, camera.fx * camera.baseline_m / (depth_m + 1e-9), 0)
    return resize_bilinear(image, *size), disparity_px, LABEL_IDS[resize_nearest(labels, *size)]


def kitti2015(root):
    """Scene 1 is frame 2 of a drive in the raw folder's train.txt."""
    for scene in range(2):
        image, disparity_px, labels = _enlarged(300 + scene, FULL_KITTI)
        name = f"{scene:06d}_10.png"
        write_image(root / "training/image_2" / name, image)
        write_image(root / "training/image_2" / name.replace("_10", "_11"), image[:8, :8])
        write_image(root / "training/disp_noc_0" / name, encode_depth(disparity_px))
        write_image(root / "training/semantic" / name, labels)
    write_text(root / "train_mapping.txt", "\n2011_09_26 2011_09_26_drive_0005_sync 0000000002\n")
    return root


def cityscapes(root):
    """Training frames at an eighth of the size; val and test frames at full size, with truth."""
    _labels_folder(root)
    splits = [("train", "aachen"), ("train", "aachen"), ("train_extra", "erlangen")]
    lines = []
    for number, (split, city) in enumerate([*splits, ("val", "lindau"), ("test", "berlin")]):
        camera = dataclasses.replace(
            FULL_CITYSCAPES, baseline_m=0.222126 if number == 2 else 0.209313
        )
        name = f"{city}/{city}_{number:06d}_000019"
        lens = {"fx": camera.fx, "fy": camera.fy, "u0": camera.cx, "v0": camera.cy}
        text = json.dumps({"extrinsic": {"baseline": camera.baseline_m}, "intrinsic": lens})
        write_text(root / f"camera/{split}/{name}_camera.json", text)
        if split.startswith("train"):
            lines.append(f"{name}_leftImg8bit.jpg {name}_rightImg8bit.jpg")
            for side, x_m in ("left", 0), ("right", camera.baseline_m):
                image, _, labels = Street.random(400 + number).render(camera.resized(256, 128), x_m)
                path = f"{side}Img8bit/{split}/{name}_{side}Img8bit.png"
                write_image(root / path, image)
                write_image(root / "labels" / path, TRAIN_IDS[labels])
        else:
            image, disparity_px, labels = _enlarged(400 + number, camera)
            stored = np.where(disparity_px > 0, disparity_px * 256 + 1, 0).round().astype(np.uint16)
            write_image(root / f"leftImg8bit/{split}/{name}_leftImg8bit.png", image)
            write_image(root / f"disparity/{split}/{name}_disparity.png", stored)
            write_image(
                root / f"gtFine/{split}/{name}_gtFine_labelIds.png", labels * (split == "val")
            )
    write_text(root / "train.txt", "\n".join(lines))
    write_text(root / "val.txt", "lindau/lindau_000003_000019_leftImg8bit.jpg")
    return root


def segformer(folder, names=("red", "green", "blue")):
    """A model with SegFormer's interface and files. Its first three logits are 4 times the mean
    normalised red, green and blue of each 4x4 block."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    kernel = np.zeros((len(names), 3, 4, 4), np.float32)
    kernel[range(3), range(3)] = 4 / 16
    graph = helper.make_graph(
        [helper.make_node("Conv", ["pixel_values", "kernel"], ["logits"], strides=[4, 4])],
        "segformer",
        [helper.make_tensor_value_info("pixel_values", TensorProto.FLOAT, ["n", "c", "h", "w"])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["n", "k", "y", "x"])],
        [numpy_helper.from_array(kernel, "kernel")],
    )
    (folder / "onnx").mkdir(parents=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    onnx.save(model, folder / "onnx/model.onnx")
    write_text(folder / "config.json", json.dumps({"id2label": dict(enumerate(names))}))
    processing = {
        "size": {"height": 64, "width": 64},
        "image_mean": [0.1, 0.5, 0.5],
        "image_std": [1, 1, 1],
    }
    write_text(folder / "preprocessor_config.json", json.dumps(processing))
    return folder
