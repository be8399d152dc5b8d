"""Writing small ROS bags."""

import functools

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

START_S = 1_700_000_000


@functools.cache
def _store(is_ros1):
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    if is_ros1:
        definition = "geometry_msgs/TransformStamped[] transforms"
        store.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))
    return store


def _build(store, kind, values):
    """A message from nested dicts with lower-case keys. What they leave out is zero."""
    fields = {}
    for name, (node, detail) in store.fielddefs[kind][1]:
        value = values.get(name.lower())
        if node.name == "NAME":
            value = _build(store, detail, value or {})
        elif node.name == "BASE":
            value = value or ("" if detail[0] == "string" else 0)
        elif detail[0][0].name == "NAME":
            value = [_build(store, detail[0][1], each) for each in value]
        else:
            value = np.ravel(np.zeros(detail[1]) if value is None else value).astype(
                detail[0][1][0]
            )
        fields[name] = value
    return store.types[kind](**fields)


def write(path, messages):
    """`messages` are (topic, seconds, (type, values)). The path's suffix chooses the format."""
    is_ros1 = path.suffix == ".bag"
    store, connections = _store(is_ros1), {}
    if is_ros1:
        writer = rosbag1.Writer(path)
    else:
        plugin = rosbag2.StoragePlugin["MCAP" if path.suffix == ".mcap" else "SQLITE3"]
        writer = rosbag2.Writer(path.with_suffix(""), version=8, storage_plugin=plugin)
    with writer:
        for place, (topic, time_s, (kind, values)) in enumerate(messages):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            stamp = {"sec": START_S + int(time_s), "nanosec": round(time_s % 1 * 1e9)}
            message = _build(store, kind, values | {"header": {"stamp": stamp, "frame_id": "eye"}})
            data = (store.serialize_ros1 if is_ros1 else store.serialize_cdr)(message, kind)
            writer.write(connections[topic], (START_S + 50) * 10**9 + place, data)
    if path.suffix == ".mcap":
        return (path.with_suffix("") / path.name).rename(path)
    return path


def image(pixels, encoding="rgb8", padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), [(0, 0), (0, padding)])
    values = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1], "data": rows}
    values |= {"encoding": encoding, "is_bigendian": int(pixels.dtype.byteorder == ">")}
    return "sensor_msgs/msg/Image", values


def compressed(data, text):
    return "sensor_msgs/msg/CompressedImage", {"format": text, "data": data}


def camera_info(size, k, d=(), r=None, p=None, **more):
    values = {"width": size[0], "height": size[1], "k": k, "d": d, "r": r, "p": p}
    return "sensor_msgs/msg/CameraInfo", values | {"distortion_model": "plumb_bob"} | more


def _pose(place, x, y, yaw):
    turn = {"z": np.sin(yaw / 2), "w": np.cos(yaw / 2)}
    return dict(zip(place, ({"x": x, "y": y}, turn), strict=True))


def odometry(forward=0, turning=0, x=0, y=0, yaw=0):
    twist = {"linear": {"x": forward}, "angular": {"z": turning}}
    pose = _pose(("position", "orientation"), x, y, yaw)
    values = {"child_frame_id": "base", "twist": {"twist": twist}, "pose": {"pose": pose}}
    return "nav_msgs/msg/Odometry", values


def transforms(*links):
    """Each link is a parent, a child, and the child's x, y and yaw."""
    values = [
        {
            "header": {"frame_id": parent},
            "child_frame_id": child,
            "transform": _pose(("translation", "rotation"), *pose),
        }
        for parent, child, *pose in links
    ]
    return "tf2_msgs/msg/TFMessage", {"transforms": values}
