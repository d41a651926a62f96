# The public names. `__init__.py` loads each on first use, from the module that is named here.

from robotally._version import __version__ as __version__
from robotally.api.capacity import capacity as capacity
from robotally.api.check import check as check
from robotally.api.compare import compare as compare
from robotally.api.convert import convert as convert
from robotally.api.demo import demo as demo
from robotally.api.items import items as items
from robotally.api.motion import motion as motion
from robotally.api.plan import plan as plan
from robotally.api.report import report as report
from robotally.api.result import Result as Result
from robotally.api.robustness import robustness as robustness
from robotally.api.success import success as success
from robotally.api.throughput import throughput as throughput
from robotally.api.trend import trend as trend
from robotally.core.diagnostics import Diagnostic as Diagnostic
from robotally.core.errors import InputError as InputError
from robotally.episodes.collection import Episodes as Episodes
from robotally.episodes.trajectories.iterator import EpisodeTrajectory as EpisodeTrajectory
from robotally.readers.pipeline import read as read
from robotally.runner.run import run as run
from robotally.stats.sequential import SequentialTest as SequentialTest
from robotally_client import RecordEpisodes as RecordEpisodes
from robotally_client import Recorder as Recorder
from robotally_client import RecordVectorEpisodes as RecordVectorEpisodes
