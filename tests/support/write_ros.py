"""Write episodes as ROS 2 bags, through rosbags."""

import shutil
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from support.datasets import ARM_JOINTS, EPOCH_NS, FINGER_JOINTS, STEP_NS
from support.libraries import import_library
from support.study import EVERY_STATE, Format


@cache
def get_typestore():
    typesys = import_library("rosbags.typesys")
    return typesys.get_typestore(typesys.Stores.ROS2_JAZZY)


def _build_message(message_type, *fields):
    return get_typestore().types[message_type.replace("/", "/msg/")](*fields)


def _build_header(stamp_ns, frame=""):
    time = _build_message("builtin_interfaces/Time", *divmod(int(stamp_ns), 10**9))
    return _build_message("std_msgs/Header", time, frame)


def build_joint_state(stamp_ns, names, positions):
    values = np.array(positions, np.float64)
    header = _build_header(stamp_ns)
    return _build_message(
        "sensor_msgs/JointState", header, list(names), values, -values, values[:0]
    )


def build_pose_stamped(stamp_ns, position, frame="base"):
    point = _build_message("geometry_msgs/Point", *map(float, position))
    orientation = _build_message("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
    pose = _build_message("geometry_msgs/Pose", point, orientation)
    return _build_message("geometry_msgs/PoseStamped", _build_header(stamp_ns, frame), pose)


def build_tf_message(stamp_ns, links):
    """`links` maps (parent, child) to a translation and an xyzw quaternion."""

    def build_transform(parent, child, translation, rotation):
        vector = _build_message("geometry_msgs/Vector3", *map(float, translation))
        quaternion = _build_message("geometry_msgs/Quaternion", *map(float, rotation))
        transform = _build_message("geometry_msgs/Transform", vector, quaternion)
        header = _build_header(stamp_ns, parent)
        return _build_message("geometry_msgs/TransformStamped", header, child, transform)

    transforms = [build_transform(*frames, *pose) for frames, pose in links.items()]
    return _build_message("tf2_msgs/TFMessage", transforms)


def write_bag(path, records, storage="MCAP", compression=None, little_endian=True):
    """Return `path`. `records` are (topic, receive time in ns, message), in order of receipt."""
    rosbag2, typestore = import_library("rosbags.rosbag2"), get_typestore()
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    connections = {}
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        for topic, received_ns, message in records:
            message_type = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message_type, typestore=typestore)
            content = typestore.serialize_cdr(message, message_type, little_endian=little_endian)
            writer.write(connections[topic], int(received_ns), content)
    return path


def write_ros(directory, episodes, has_metadata=True, **options):
    """Write one bag with a pause between episodes, and a label sheet beside `directory`."""
    rows, starts_ns, start_ns = ["start_s,end_s,task,outcome"], [], 0
    for episode in episodes:
        end_ns = start_ns + episode.steps * STEP_NS
        outcome = "pass" if episode.success else "fail"
        rows.append(f"{start_ns / 1e9},{end_ns / 1e9},{episode.task},{outcome}")
        starts_ns.append(start_ns)
        start_ns = end_ns + 40 * STEP_NS

    def iter_records():
        names = [*ARM_JOINTS, *FINGER_JOINTS, "wheel"]
        for start_ns, episode in zip(starts_ns, episodes, strict=True):
            for row in range(episode.steps + 1):
                time = EPOCH_NS + start_ns + row * STEP_NS
                positions = [*episode.joints[row], *episode.fingers[row], row]
                yield "/joint_states", time, build_joint_state(time, names, positions)
                yield "/ee_pose", time, build_pose_stamped(time, episode.ee[row])

    with TemporaryDirectory() as scratch:  # rosbags cannot write SQLite to a path with "#"
        bag = write_bag(Path(scratch, "run"), iter_records(), **options)
        path = Path(shutil.move(bag, directory))
    if not has_metadata:
        (path / "metadata.yaml").unlink()
    sheet = directory.with_name(f"{directory.name}-labels.csv")
    sheet.write_text("\n".join(rows) + "\n")
    return {"labels": sheet}


FORMATS = [
    Format(name, "ros", partial(write_ros, **options), files, rows=EVERY_STATE)
    for name, options, files in [
        ("ROS 2 MCAP", {}, ["*/*.mcap", "*/metadata.yaml"]),
        ("ROS 2 SQLite", {"storage": "SQLITE3"}, ["*/*.db3"]),
        ("ROS 2 zstd file", {"storage": "SQLITE3", "compression": "FILE"}, ["*/*.zstd"]),
        ("ROS 2 zstd messages", {"compression": "MESSAGE"}, ["*/*.mcap"]),
        ("bare MCAP", {"has_metadata": False, "compression": "STORAGE"}, ["*/*.mcap"]),
    ]
]
