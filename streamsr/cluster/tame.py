"""This keeps a name that `cli.check` imports, until that calls `launch.node_capacities`."""

from streamsr.cluster.ray_setup import CAMERA_SLOT

ROOM = CAMERA_SLOT
