"""Run the real `vla-eval run` against a scripted policy, served on loopback.

Arguments go to `vla-eval run`. This runs in an environment that has vla-eval and LIBERO.
"""

import sys

from bowl_policy import KEYS, BowlPolicy
from vla_eval.api import serve_background
from vla_eval.benchmarks.libero import benchmark
from vla_eval.cli.main import main
from vla_eval.model_servers.predict import PredictModelServer

make_stock_observation = benchmark.LIBEROBenchmark.make_obs


def make_observation_with_positions(self, raw, task):
    return {**make_stock_observation(self, raw, task), **{key: raw[key] for key in KEYS}}


class Server(PredictModelServer):
    policy = BowlPolicy()

    async def on_episode_start(self, config, ctx):
        self.policy.reset()
        await super().on_episode_start(config, ctx)

    def predict(self, obs, ctx):
        return {"actions": self.policy(obs)}


benchmark.LIBEROBenchmark.make_obs = make_observation_with_positions
benchmark.LIBERO_ENV_RESOLUTION = 32  # the policy ignores images, and software rendering is slow
with serve_background(Server()) as server:
    sys.argv[1:1] = ["run", "--no-docker", "--render", "cpu", "--server-url", server.url]
    main()
