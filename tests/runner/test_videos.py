"""The study key `videos`."""

import av
import numpy as np
import pytest
from support.diagnostics import get_codes, raises_input_error
from support.studies import assert_same_episodes, record_and_read, write_totes_study

POLICIES = '[policies]\npicker = "totes:picker"\nidle = "custom:idle"\n'
CODE = """
import numpy as np
def idle(observation):
    return np.zeros(4)
class Filmed(Totes):
    render_mode = "rgb_array"
    def reset(self, **options):
        self.step_count = 0
        return super().reset(**options)
    def step(self, action):
        self.step_count += 1
        return super().step(action)
    def render(self):
        return np.full((33, 47, 3), self.step_count % 256, np.uint8)
class Blank(Filmed):
    def render(self):
        return None
"""


def write_study(directory, videos, environment_class="custom:Filmed"):
    limits = "max_steps = 200\nrate = 70"
    study = write_totes_study(
        directory, POLICIES, episodes=1, items=1, environment=limits, code=CODE
    )
    text = study.read_text().replace("totes:Totes", environment_class)
    study.write_text(f'videos = "{videos}"\n{text}')
    return study


def decode_video(path):
    with av.open(path) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode()]


def test_frames_are_on_the_trajectory_clock_and_change_no_episode(tmp_path):
    episodes = record_and_read(write_study(tmp_path, "all"))
    plain = record_and_read(write_study(tmp_path, "none"), "plain")
    assert_same_episodes(episodes, plain, ignoring=("inference_ms", "video"))
    assert get_codes(episodes) == get_codes(plain)
    assert episodes.table["video"].n_unique() == 2
    for video, step_count in episodes.table.select("video", "steps").rows():
        frames = decode_video(tmp_path / "runs" / video)
        times = np.array([time for time, _ in frames])
        assert times[[0, 1, -1]] == pytest.approx([0, 3 / 70, step_count / 70], abs=1e-4)
        assert [image.mean() for _, image in frames] == pytest.approx(times * 70, abs=3)


def test_failures_saves_no_video_of_a_success(tmp_path):
    table = record_and_read(write_study(tmp_path, "failures")).table
    assert dict(zip(table["outcome"], table["video"].is_not_null(), strict=True)) == {
        "success": False,
        "timeout": True,
    }
    assert len(list((tmp_path / "runs" / "videos").iterdir())) == 1


@pytest.mark.parametrize(
    ("environment_class", "code"),
    [("totes:Totes", "videos_unsupported"), ("custom:Blank", "video_failed")],
)
def test_environment_without_images_stops_the_study(tmp_path, environment_class, code):
    with raises_input_error(code):
        record_and_read(write_study(tmp_path, "all", environment_class))


@pytest.mark.slow
def test_metaworld_is_filmed_without_cameras(tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "osmesa")
    study = tmp_path / "study.toml"
    study.write_text(
        'episodes = 1\nvideos = "all"\n'
        '[environment]\nkind = "metaworld"\ntasks = ["reach-v3"]\nmax_steps = 7\nimage_size = 96\n'
        '[policies]\nexpert = "robotally.runner.experts:MetaWorldExpert"\n'
    )
    frames = decode_video(tmp_path / "runs" / record_and_read(study).table["video"][0])
    assert len(frames) == 4
    assert frames[0][1].shape == (96, 96, 3)
    assert frames[0][1].std() > 10
