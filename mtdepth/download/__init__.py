"""`mtdepth download`: the published lists, and the raw drives of KITTI."""
