"""Write episodes in robotally's own formats: the recorder's log and the Parquet store."""

from pathlib import Path
from tempfile import TemporaryDirectory

from support.study import BEFORE_EACH_ACTION, EVERY_STATE, RATE, Format
from support.write_hdf5 import write_robomimic

from robotally.api.convert import convert
from robotally.readers.pipeline import read
from robotally_client.recording.recorder import Recorder


def write_recorder_log(directory, episodes):
    with Recorder(directory, rate=RATE, policy="scripted") as recorder:
        for episode in episodes:
            recording = recorder.episode(episode.number, task=episode.task)
            for row in range(episode.steps + 1):
                signals = {
                    name: getattr(episode, name)[row] for name in ("ee", "joints", "fingers")
                }
                recording.step(**signals, initial=row == 0)
            recording.finish(episode.success)


def write_converted_store(directory, episodes):
    with TemporaryDirectory() as scratch:
        write_robomimic(Path(scratch), episodes)
        convert(read(scratch), output=directory)


_STORE_FILES = ["*.json", "episodes.parquet", "steps-*"]
FORMATS = [
    Format("Recorder", "store", write_recorder_log, ["*.rtlog"], rows=EVERY_STATE),
    Format(
        "converted store", "store", write_converted_store, _STORE_FILES, rows=BEFORE_EACH_ACTION
    ),
]
