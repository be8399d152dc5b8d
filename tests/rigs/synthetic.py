"""A rig that films a textured wall, rendered without OpenCV's camera models, and its files."""

import functools
import json
import re

import cv2
import numpy as np
import yaml

from mtdepth.data.checks.alignment import match_points, offsets_of
from mtdepth.images import read_image
from mtdepth.io.video import video_writer

SIZE = 320, 240
WALL_M = 1.2
K = np.array([[[230, 0, 162], [0, 229, 116], [0, 0, 1]], [[233, 0, 156], [0, 231, 124], [0, 0, 1]]])
K = K.astype(float)
D = {
    "pinhole": np.array([[-0.25, 0.06, 0.002, -0.001, 0], [-0.23, 0.05, -0.001, 0.002, 0]]),
    "fisheye": np.array([[0.03, -0.02, 0.04, -0.01], [0.02, 0.01, -0.03, 0.02]]),
}
ROTATION_VECTOR = np.array([0.02, -0.015, 0.01])
R = cv2.Rodrigues(ROTATION_VECTOR)[0]
T = np.array([-0.12, 0.003, -0.004])
BASELINE_M = 0.120104
POSE = np.block([[R, T[:, None]], [np.zeros(3), 1]])
PLAIN = {"width": 320, "height": 240, "fx": 230, "fy": 229, "cx": 162, "cy": 116}
SMALL = {"width": 64, "height": 48, "fx": 50, "fy": 50, "cx": 32, "cy": 24}


def small(seed):
    """A frame of the camera SMALL."""
    noise = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return cv2.resize(noise, (64, 48))


def write_video(path, frames, rate=10):
    with video_writer(path, rate) as write:
        for frame in frames:
            write(frame)


def _rays(matrix, distortion, model, size):
    pixels = np.meshgrid(*map(np.arange, size))
    u, v = ((pixels[i] - matrix[i, 2]) / matrix[i, i] for i in (0, 1))
    if model == "fisheye":
        angle = radius = np.hypot(u, v) + 1e-12
        for _ in range(10):
            angle = radius / (1 + sum(k * angle ** (2 * i) for i, k in enumerate(distortion, 1)))
        return np.dstack([u * np.sin(angle) / radius, v * np.sin(angle) / radius, np.cos(angle)])
    (k1, k2, p1, p2, _), x, y = distortion, u, v
    for _ in range(12):
        r2 = x * x + y * y
        gain = 1 + k1 * r2 + k2 * r2**2
        x, y = (
            (u - 2 * p1 * x * y - p2 * (r2 + 2 * x * x)) / gain,
            (v - 2 * p2 * x * y - p1 * (r2 + 2 * y * y)) / gain,
        )
    return np.dstack([x, y, np.ones_like(x)])


def render(matrices, distortions, model, rotation, translation, size=SIZE, seed=0):
    """Both views of a wall WALL_M in front of the left camera. No pixel is dark."""
    noise = np.random.default_rng(seed).integers(80, 230, (70, 70, 3), np.uint8)
    texture = cv2.resize(noise, (700, 700), interpolation=cv2.INTER_CUBIC)
    poses = (np.eye(3), np.zeros(3)), (rotation, -rotation.T @ translation)
    views = []
    for matrix, distortion, (turn, centre) in zip(matrices, distortions, poses, strict=True):
        rays = _rays(matrix, distortion, model, size) @ turn
        points = centre + rays * (WALL_M - centre[2]) / np.maximum(rays[..., 2:], 0.05)
        where = (points[..., :2] * 170 + 350).astype(np.float32)
        views.append(cv2.remap(texture, where, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT))
    return views


@functools.cache
def views(model="pinhole", seed=0):
    return render(K, D[model], model, R, T, seed=seed)


BOARDS = (1.0, -0.62, 0.1), (1.5, 0.7, -0.35), (2.0, 0.1, 0.7)  # distance, and centre x and y
FAR_WALL_M = 4.0


def scene(matrix, distortion, rotation=None, translation=(0, 0, 0), travel_m=0.0, size=SIZE):
    """One camera's view of boards before a far wall, once the rig has moved ahead by `travel_m`."""
    rotation = np.eye(3) if rotation is None else rotation
    noise = np.random.default_rng(0).integers(30, 230, (110, 110, 3), np.uint8)
    texture = cv2.resize(noise, (880, 880), interpolation=cv2.INTER_CUBIC)
    rays = _rays(matrix, distortion, "pinhole", size) @ rotation
    centre = -rotation.T @ translation + (0, 0, travel_m)

    def hits(distance):
        return (centre + rays * (distance - centre[2]) / rays[..., 2:])[..., :2]

    where = hits(FAR_WALL_M) * 100 + 440
    for distance, *middle in reversed(BOARDS):
        points = hits(distance)
        on_board = (abs(points - middle) < 0.3 * distance).all(axis=-1)
        where[on_board] = points[on_board][:, ::-1] * 400 / distance + 440
    return cv2.remap(texture, where.astype(np.float32), None, cv2.INTER_LINEAR)


@functools.cache
def drive(side, number):
    """Frame `number` of the usual rig, which moves 5 cm a frame, there and back again."""
    pose = (R, T) if side else ()
    return scene(K[side], D["pinhole"][side], *pose, travel_m=-0.05 * abs(number % 12 - 6))


def distances_m(folder):
    """The distance of each feature in a stereo folder's first pair, and its row offset."""
    camera = json.loads((folder / "calibration.json").read_text())
    left, right = (read_image(min((folder / side).iterdir())) for side in ("left", "right"))
    disparity, rows = offsets_of(match_points(left, right)).T
    return camera["fx"] * camera["baseline_m"] / disparity, rows


def parallel_views(right_matrix=K[0]):
    return render([K[0], right_matrix], np.zeros((2, 5)), "pinhole", np.eye(3), T * (1, 0, 0))


def wall_distance_m(folder, recording=""):
    """The distance to the wall by a stereo folder's first pair and its calibration.json."""
    camera = json.loads((folder / "calibration.json").read_text())
    paths = (min((folder / side / recording).iterdir()) for side in ("left", "right"))
    left, right = (cv2.imread(str(path), 0) for path in paths)
    x, y = np.meshgrid(*(np.linspace(0.25, 0.85, 6) * camera[key] for key in ("width", "height")))
    points = np.float32([x.ravel(), y.ravel()]).T.copy()
    guess = points - np.float32([camera["fx"] * 0.1, 0])
    found = cv2.calcOpticalFlowPyrLK(
        left, right, points, guess, maxLevel=1, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )[0]
    assert np.median(abs(points - found)[:, 1]) < 0.1
    inverse_depth = (points - found)[:, 0] / camera["fx"] / camera["baseline_m"]
    rays = (points - (camera["cx"], camera["cy"])) / (camera["fx"], camera["fy"])
    plane, error = np.linalg.lstsq(np.c_[rays, np.ones(len(rays))], inverse_depth)[:2]
    assert error < 0.002, "the wall is not flat"
    return 1 / np.linalg.norm(plane)


def opencv(suffix=".yml", **entries):
    """The text that cv2.FileStorage writes. An entry of None is left out."""
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for key, value in entries.items():
        if value is not None:
            storage.write(key, value)
    return storage.releaseAndGetString()


def stereo(suffix=".yml", model="pinhole", **changes):
    entries = {"M1": K[0], "D1": D[model][0], "M2": K[1], "D2": D[model][1], "R": R, "T": T}
    return opencv(suffix, **entries | changes)


def rectified():
    """R1, R2, P1 and P2."""
    return cv2.stereoRectify(K[0], D["pinhole"][0], K[1], D["pinhole"][1], SIZE, R, T[:, None])[:4]


def _camera_info(side, model):
    parts = K[side], D[model][side], rectified()[side], rectified()[2 + side]
    return [part.ravel().tolist() for part in parts]


def ros(side, model="pinhole"):
    keys = "camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix"
    values = {
        key: {"data": data} for key, data in zip(keys, _camera_info(side, model), strict=True)
    }
    name = {"pinhole": "plumb_bob", "fisheye": "equidistant"}[model]
    return yaml.dump({"image_width": 320, "image_height": 240, "distortion_model": name, **values})


def ost(side):
    text = f"# oST version 5.0\n[image]\n\nwidth\n320\n\nheight\n240\n\n[robot/eye{side}]\n"
    keys = "camera matrix", "distortion", "rectification", "projection"
    for key, data in zip(keys, _camera_info(side, "pinhole"), strict=True):
        text += f"\n{key}\n{words(data[:3])}\n{words(data[3:])}\n"
    return text


def _kalibr_camera(side, model, coefficients):
    return {
        "camera_model": "pinhole",
        "intrinsics": K[side][[0, 1, 0, 1], [0, 1, 2, 2]].tolist(),
        "distortion_model": {"pinhole": "radtan", "fisheye": "equidistant"}[model],
        coefficients: D[model][side][:4].tolist(),
        "resolution": list(SIZE),
    }


def kalibr(model="pinhole", **changes):
    first, second = (_kalibr_camera(side, model, "distortion_coeffs") for side in (0, 1))
    return yaml.dump({"cam0": first, "cam1": second | {"T_cn_cnm1": POSE.tolist()} | changes})


def euroc(side):
    body = np.array([[0, -1, 0, 0.1], [1, 0, 0, 0.2], [0, 0, 1, 0.3], [0, 0, 0, 1]])
    pose = body @ np.linalg.inv(POSE) if side else body
    values = _kalibr_camera(side, "pinhole", "distortion_coefficients")
    return "%YAML:1.0\n" + yaml.dump({"T_BS": {"data": pose.ravel().tolist()}, **values})


def kitti():
    poses = (np.eye(3), [0.06, 0, 0]), (R, R @ [0.06, 0, 0] + T)
    text = "calib_time: 09-Jan-2012 13:57:47\n"
    for side, pose in enumerate(poses):
        projection = K[0] @ np.c_[np.eye(3), [0.06 - 0.12 * side, 0, 0]]
        rows = SIZE, K[side], D["pinhole"][side], *pose, (300, 220), projection
        for key, row in zip(("S", "K", "D", "R", "T", "S_rect", "P_rect"), rows, strict=True):
            text += f"{key}_0{2 + side}: {words(row)}\n"
    return text


def kitti_360():
    """It has cameras 00 and 01 only, and a 0 at the end of each camera matrix."""
    text = kitti().replace("_02", "_00").replace("_03", "_01")
    return re.sub(r"(?m)^(K_.*) 1.0$", r"\1 0.0", text)


def orb_slam_3(model="pinhole"):
    kind, names = ("PinHole", "k1 k2 p1 p2")
    if model == "fisheye":
        kind, names = "KannalaBrandt8", "k1 k2 k3 k4"
    text = f'%YAML:1.0\nFile.version: "1.0"\nCamera.type: "{kind}"\n'
    for side in 0, 1:
        values = *K[side][[0, 1, 0, 1], [0, 1, 2, 2]], *D[model][side][:4]
        for name, value in zip(f"fx fy cx cy {names}".split(), values, strict=True):
            text += f"Camera{side + 1}.{name}: {value}\n"
    return text + (
        "Camera.width: 320\nCamera.height: 240\nCamera.newWidth: 200\nCamera.newHeight: 150\n"
        "Stereo.T_c1_c2: !!opencv-matrix\n  rows: 4\n  cols: 4\n  dt: f\n"
        f"  data: {np.linalg.inv(POSE).ravel().tolist()}\n"
    )


def oak(links=None, model="pinhole"):
    """`links` gives a socket's next one and the pose to it. The stereo pair is 1 and 2."""
    links = links or {1: (2, POSE), 2: (0, np.eye(4))}
    cameras = []
    for socket, side in (2, 1), (0, 0), (1, 0):
        following, pose = links.get(socket, (-1, np.zeros((4, 4))))
        extrinsics = {
            "rotationMatrix": pose[:3, :3].tolist(),
            "specTranslation": {"x": -7.5, "y": 0, "z": 0},
            "toCameraSocket": following,
            "translation": dict(zip("xyz", 100 * pose[:3, 3], strict=True)),
        }
        camera = {
            "cameraType": int(model == "fisheye"),
            "distortionCoeff": np.r_[D[model][side], np.zeros(10)][:14].tolist(),
            "extrinsics": extrinsics,
            "height": 240,
            "width": 320,
            "intrinsicMatrix": K[side].tolist(),
        }
        cameras.append([socket, camera])
    sockets = {"leftCameraSocket": 1, "rightCameraSocket": 2}
    return json.dumps({"cameraData": cameras, "stereoRectificationData": sockets}, indent=1)


def matlab(new=False):
    """What toStruct gives, before R2022b or since."""
    struct = {"RotationOfCamera2": R.T, "TranslationOfCamera2": 1000 * T}
    for side in 0, 1:
        matrix = K[side] + [[0, 0, 1], [0, 0, 1], [0, 0, 0]]
        struct[f"CameraParameters{side + 1}"] = {
            **({"K": matrix} if new else {"IntrinsicMatrix": matrix.T}),
            "RadialDistortion": D["pinhole"][side][:2],
            "TangentialDistortion": D["pinhole"][side][2:4],
            "ImageSize": [240, 320],
            "WorldUnits": "millimeters",
            "ReprojectedPoints": np.zeros((54, 2, 20)),
            "Version": {"Name": "Computer Vision Toolbox"},
        }
    return struct


ZED = """[LEFT_CAM_HD]
fx=700
fy=701
cx=640
cy=360
k1=-0.17
k2=0.02
[RIGHT_CAM_HD]
fx=702
fy=703
cx=650
cy=365
k1=-0.16
k2=0.03
k3=0.004
p1=0.001
p2=0.002
[STEREO]
BaseLine=120
TY=3
TZ_HD=-4
RX_HD=0.02
CV_HD=-0.015
RZ_HD=0.01
"""

MIDDLEBURY = """cam0=[230 0 162; 0 229 116; 0 0 1]
cam1=[230 0 174.5; 0 229 116; 0 0 1]
doffs=12.5
baseline=120
width=320
height=240
"""


def words(values):
    return " ".join(map(str, np.ravel(values)))


def save(folder, texts):
    """Write calibration files under names that say nothing of their format."""
    paths = [folder / f"calibration{number}.TXT" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return paths


def written(out):
    """The names of the pairs in a stereo folder."""
    left, right = (
        sorted(path.stem for path in (out / side).iterdir()) for side in ("left", "right")
    )
    assert left == right
    return left
