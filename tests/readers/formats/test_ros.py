import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support.datasets import EPOCH_NS, STEP_NS
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.libraries import import_library
from support.write_ros import (
    build_joint_state,
    build_pose_stamped,
    build_tf_message,
    get_typestore,
    write_bag,
)

from robotally.episodes.fields import FILE
from robotally.kinematics.measure import fill_durations, measure_episodes
from robotally.readers.formats.ros.cdr import JOINT_STATE, decode_messages
from robotally.readers.pipeline import read

rosbag2 = import_library("rosbags.rosbag2")

ARM_JOINTS = ["shoulder", "elbow"]
TIMES_NS = EPOCH_NS + np.arange(101) * STEP_NS


def build_ramp(stamps=TIMES_NS, received=TIMES_NS, topic="/joint_states", names=ARM_JOINTS):
    """Return 5 s of records in which the joint path grows by 0.05 rad per step."""
    return [
        (topic, time, build_joint_state(stamp, names, [0.03 * row, 0.04 * row]))
        for row, (stamp, time) in enumerate(zip(stamps, received, strict=True))
    ]


def merge_records(*streams):
    return sorted((record for stream in streams for record in stream), key=lambda record: record[1])


def measure_metrics(path, *names, **options):
    """Return the metrics `names` of all episodes as one flat list, by increasing duration."""
    table = measure_episodes(read(path, **options)).table.sort("duration_s")
    return table.select(names).to_numpy().ravel().tolist()


def write_labels(directory, *rows, header="start_s,end_s,outcome"):
    (directory / "labels.csv").write_text("\n".join([header, *rows]))
    return directory / "labels.csv"


@given(
    st.lists(st.lists(st.text("abé_", min_size=1, max_size=9), max_size=4), min_size=1, max_size=6),
    st.booleans(),
)
def test_decode_messages_inverts_rosbags_serializer(name_lists, little_endian):
    messages = [
        build_joint_state(EPOCH_NS + row, names, np.arange(len(names)) / 3 + row)
        for row, names in enumerate(name_lists * 2)
    ]
    serialized = [
        bytes(get_typestore().serialize_cdr(message, JOINT_STATE, little_endian=little_endian))
        for message in messages
    ]
    decoded = {
        row: (list(group.names), stamp, values.tolist())
        for group in decode_messages(serialized, np.arange(len(serialized)), JOINT_STATE)
        for row, stamp, values in zip(group.received_ns, group.stamps_ns, group.values, strict=True)
    }
    assert decoded == {
        row: (message.name, EPOCH_NS + row, message.position.tolist())
        for row, message in enumerate(messages)
        if message.name
    }


def test_bag_without_labels_is_one_unlabelled_episode(tmp_path):
    episodes = fill_durations(read(write_bag(tmp_path / "act", build_ramp())))
    assert episodes.table["policy", "outcome"].rows() == [("act", "unlabelled")]
    assert episodes.table["duration_s"][0] == pytest.approx(5)
    assert "bag_is_one_episode" in get_codes(episodes)


def test_sim_time_stamps_give_clock_and_duration(tmp_path):
    received = EPOCH_NS + np.cumsum(np.random.default_rng(0).integers(STEP_NS, 3 * STEP_NS, 101))
    path = write_bag(tmp_path / "a", build_ramp(TIMES_NS - EPOCH_NS + 10**11, received))
    labels = write_labels(tmp_path, f"0,{(received[-1] - received[0]) / 1e9:.6f},pass")
    metrics = measure_metrics(path, "duration_s", "joint_jerk_mean", labels=labels)
    assert metrics == pytest.approx([5, 0], abs=1e-6)


@pytest.mark.parametrize("stamp", [0, EPOCH_NS])
def test_constant_stamps_fall_back_to_receive_times(tmp_path, stamp):
    path = write_bag(tmp_path / "a", build_ramp(np.full(101, stamp)))
    assert measure_metrics(path, "duration_s", "joint_path_length") == pytest.approx([5, 5])


def test_duplicate_and_late_messages_are_reordered(tmp_path):
    records = build_ramp()
    late = [(topic, time + STEP_NS + 5, message) for topic, time, message in records[50:52]]
    path = write_bag(tmp_path / "a", merge_records(records[:50], records[51:], late))
    metrics = measure_metrics(path, "joint_path_length", "joint_jerk_mean")
    assert metrics == pytest.approx([5, 0], abs=1e-6)


def test_clock_reset_is_refused(tmp_path):
    path = write_bag(tmp_path / "b", build_ramp(10**9 + (TIMES_NS - EPOCH_NS) % (3 * 10**9)))
    with raises_input_error("clock_restart") as error:
        measure_episodes(read(path))
    assert error.value.values == {"episode": "b", "jump_s": 2.95}


def test_joints_are_selected_by_name_among_publishers(tmp_path):
    arm = build_ramp()
    arm[1::2] = [
        (topic, time, build_joint_state(time, ARM_JOINTS[::-1], message.position[::-1]))
        for topic, time, message in arm[1::2]
    ]
    others = [
        (
            "/joint_states",
            time,
            build_joint_state(time, ["wheel_left_joint", "gripper"], [i, i % 2]),
        )
        for i, time in enumerate(TIMES_NS[60::4] + 7)
    ]
    commands = build_ramp(topic="/arm/joint_commands", names=["elbow", "wrist"])
    path = write_bag(tmp_path / "a", merge_records(arm, others, commands))
    assert measure_metrics(path, "joint_path_length", "gripper_travel") == pytest.approx([5, 10])
    selection = find_diagnostic(read(path), "joints_from_names").values
    assert selection == {"joints": ARM_JOINTS, "excluded": ["wheel_left_joint"]}
    for column, length in [("elbow", 4), ("/arm/joint_commands:elbow", 3)]:
        metrics = measure_metrics(path, "joint_path_length", map={"joints": column})
        assert metrics == pytest.approx([length])
    with raises_input_error("joints_in_separate_messages") as error:
        measure_episodes(read(path, map={"joints": "elbow,gripper"}))
    assert error.value.values["joints"] == ["elbow", "gripper"]


@pytest.mark.parametrize("prefix", ["", "xarm_"])
@pytest.mark.parametrize("mimic_joints", [[], ["left_finger_joint", "right_outer_knuckle_joint"]])
def test_xarm_drive_joint_is_the_gripper(tmp_path, prefix, mimic_joints):
    names = [
        prefix + n for n in ["drive_joint", *mimic_joints, *(f"joint{i}" for i in range(1, 6))]
    ]
    step = np.array([0.008] * (len(names) - 5) + [0.02, 0, 0, 0, 0])
    records = [
        ("/joint_states", time, build_joint_state(time, names, step * row))
        for row, time in enumerate(TIMES_NS)
    ]
    metrics = measure_metrics(
        write_bag(tmp_path / "a", records), "joint_path_length", "gripper_travel"
    )
    assert metrics == pytest.approx([2, 0.8])


def test_unidentified_joint_beside_complete_arm_is_ambiguous(tmp_path):
    names = [*(f"joint_{number}" for number in range(1, 7)), "rail_joint"]
    records = [("/joint_states", t, build_joint_state(t, names, [0] * 7)) for t in TIMES_NS]
    with raises_input_error("ambiguous_signals"):
        measure_episodes(read(write_bag(tmp_path / "a", records)))


def test_continuous_joint_is_unwrapped(tmp_path):
    angles = (np.arange(101) * 0.2 + np.pi) % (2 * np.pi) - np.pi
    records = [
        ("/joint_states", time, build_joint_state(time, ["wrist"], [angle]))
        for time, angle in zip(TIMES_NS, angles, strict=True)
    ]
    path = write_bag(tmp_path / "a", records)
    assert measure_metrics(path, "joint_path_length") == pytest.approx([20])


@pytest.mark.parametrize("has_shared_topic", [False, True])
def test_two_arms_require_arm_option(tmp_path, has_shared_topic):
    left, right = (
        build_ramp(names=[f"{side}_{name}" for name in ARM_JOINTS])
        if has_shared_topic
        else build_ramp(topic=f"/{side}/joint_states")
        for side in ("left", "right")
    )
    path = write_bag(tmp_path / "a", merge_records(left, right[:41]))
    with raises_input_error("arm_not_selected") as error:
        measure_episodes(read(path))
    assert error.value.values["arms"] == ["left", "right"]
    assert measure_metrics(path, "joint_path_length", arm="right") == pytest.approx([2])


def test_two_robots_without_sides_are_not_one_arm(tmp_path):
    streams = [build_ramp(topic=f"/ur{number}/joint_states") for number in range(2)]
    with raises_input_error("joints_in_separate_messages"):
        measure_episodes(read(write_bag(tmp_path / "a", merge_records(*streams))))


def test_only_measured_tool_pose_is_end_effector(tmp_path):
    def build_poses(topic, step_m):
        return [
            (topic, time, build_pose_stamped(time, [row * step_m, 0, 0]))
            for row, time in enumerate(TIMES_NS)
        ]

    records = merge_records(
        build_ramp(), build_poses("/cube_pose", 1), build_poses("/ee_target_pose", 2)
    )
    path = write_bag(tmp_path / "a", records)
    episodes = read(path)
    assert episodes.sources[0].signals == ("joints",)
    assert "/cube_pose" in find_diagnostic(episodes, "ambiguous_end_effector").values["candidates"]
    assert measure_metrics(path, "path_length", map={"ee": "/cube_pose"}) == pytest.approx([100])
    records = merge_records(records, build_poses("/arm/tcp_pose", 0.01))
    path = write_bag(tmp_path / "b", records, little_endian=False)
    assert measure_metrics(path, "path_length") == pytest.approx([1])


def test_transform_chain_matches_scipy(tmp_path):
    upper, fore = (
        Rotation.from_rotvec(np.outer(np.arange(101) / 20, axis))
        for axis in ([0, 0, 1], [0.3, -0.8, 0])
    )
    offsets = np.array([[0, 0, 0.3], [0.4, 0, 0], [0, 0.1, 0.2]])
    static = build_tf_message(0, {("fore", "tool"): (offsets[2], [0, 0, 0, 1])})
    records = [("/tf_static", EPOCH_NS, static)]
    for row, time in enumerate(TIMES_NS):
        links = {
            ("base", "upper"): (offsets[0], upper[row].as_quat() * (-1) ** row),
            ("upper", "fore"): (offsets[1], fore[row].as_quat()),
        }
        records.append(("/tf", time, build_tf_message(time, links)))
    path = write_bag(tmp_path / "a", records)
    with raises_input_error("ambiguous_signals") as error:
        measure_episodes(read(path))
    assert error.value.values["candidates"] == ["tf:BASE_FRAME:TOOL_FRAME"]
    episodes = read(path, map={"ee": "tf:base:tool"}, labels=write_labels(tmp_path, "1,5,pass"))
    ((_, _, batch),) = episodes.iter_batches(["ee"])
    expected = offsets[0] + upper.apply(offsets[1] + fore.apply(offsets[2]))
    np.testing.assert_allclose(np.transpose(batch.signals["ee"]), expected[20:], atol=1e-12)
    with raises_input_error("no_transform_chain") as error:
        measure_episodes(read(path, map={"ee": "tf:base:hand"}))
    assert error.value.values["frames"] == ["base", "fore", "tool", "upper"]


def test_segments_in_relative_or_unix_time(tmp_path):
    path, start = write_bag(tmp_path / "a", build_ramp()), EPOCH_NS / 1e9
    for rows in (
        ["0:01,0:02,fail", "0:02,0:04,pass"],
        [f"{start + 1},{start + 2},fail", f"{start + 2},{start + 4},pass"],
    ):
        labels = write_labels(tmp_path, *rows)
        metrics = measure_metrics(path, "duration_s", "joint_path_length", labels=labels)
        assert metrics == pytest.approx([1, 1, 2, 2])
        table = read(path, labels=labels).table.sort("duration_s")
        assert table["outcome"].to_list() == ["failure", "success"]
    with raises_input_error("interval_outside_bag") as error:
        read(path, labels=write_labels(tmp_path, "0,1,pass", "4,60,pass"))
    assert (str(error.value.file), error.value.row) == (str(labels), 3)
    assert error.value.values == pytest.approx({"start_s": 4, "end_s": 60, "bag_duration_s": 5})


def test_several_bags_require_bag_column(tmp_path):
    directory = tmp_path / "act"
    for number in range(2):
        times = TIMES_NS + number * 10**11
        write_bag(directory / f"rosbag2_{number}", build_ramp(times, times))
    with raises_input_error("ambiguous_bag"):
        read(directory, labels=write_labels(tmp_path, "0,1,pass"))
    rows = ["rosbag2_1,0,1,fail", "act/rosbag2_0/,0,2,pass"]
    labels = write_labels(tmp_path, *rows, header="bag,start_s,end_s,outcome")
    table = read(directory, labels=labels).table.sort("duration_s")
    assert table["policy", "outcome"].rows() == [("act", "failure"), ("act", "success")]
    assert [file[-1] for file in table[FILE]] == ["1", "0"]
    labels = write_labels(tmp_path, "rosbag2_0,fail", "rosbag2_1,pass", header="episode,outcome")
    assert read(directory, labels=labels).table["outcome"].to_list() == ["failure", "success"]


def test_unlisted_or_renamed_storage_file_is_named(tmp_path):
    path = write_bag(tmp_path / "a", build_ramp())
    (path / "a.mcap").copy(path / "b.mcap")
    with raises_input_error("unlisted_bag_file") as error:
        read(path)
    assert (error.value.file.name, error.value.values["unlisted"]) == ("metadata.yaml", ["b.mcap"])
    (path / "a.mcap").unlink()
    with raises_input_error("missing_file") as error:
        read(path)
    assert (error.value.file.name, error.value.values["unlisted"]) == ("a.mcap", ["b.mcap"])


def test_unsupported_containers_are_refused(tmp_path):
    (tmp_path / "old.bag").write_bytes(b"#ROSBAG V2.0\n")
    with raises_input_error("ros1_bag"):
        read(tmp_path / "old.bag")
    path = write_bag(tmp_path / "a", build_ramp()) / "a.mcap"
    path.write_bytes(path.read_bytes().replace(b"ros2", b"json", 1))
    with raises_input_error("unsupported_mcap_profile"):
        read(path)
    with raises_input_error("no_messages"):
        read(write_bag(tmp_path / "b", []))


def test_public_bag_excludes_wheels(samples):
    with rosbag2.Reader(samples / "ros2/abitobot") as reader:
        connections = [c for c in reader.connections if c.msgtype == JOINT_STATE]
        joints = [
            get_typestore().deserialize_cdr(content, JOINT_STATE).position[:3]
            for *_, content in reader.messages(connections)
        ]
    expected = [93.25, np.linalg.norm(np.diff(joints, axis=0), axis=1).sum()]
    metrics = measure_metrics(samples / "ros2", "duration_s", "joint_path_length")
    assert metrics == pytest.approx(expected)
