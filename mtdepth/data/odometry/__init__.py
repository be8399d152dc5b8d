"""Where a lone camera's metres come from: its height, a table of speeds, or a file of poses."""

from mtdepth.data.odometry.height import read_camera_height
from mtdepth.data.odometry.poses import read_poses
from mtdepth.data.odometry.speeds import read_travel

__all__ = ["read_camera_height", "read_poses", "read_travel"]
