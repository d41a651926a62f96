"""Run MetaWorld's experts on the layouts in the JSON file argv[1], without recording."""

import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from metaworld.policies import ENV_POLICY_MAP
from metaworld.types import Task

warnings.simplefilter("ignore")
for name, layouts in json.loads(Path(sys.argv[1]).read_text()).items():
    env, expert = ALL_V3_ENVIRONMENTS[name](), ENV_POLICY_MAP[name]()
    for layout in layouts:
        data = {"rand_vec": np.array(layout), "partially_observable": False}
        env.set_task(Task(name, pickle.dumps({**data, "env_cls": type(env)})))
        observation, _ = env.reset()
        done = False
        while not done:
            observation, _, _, truncated, info = env.step(expert.get_action(observation))
            done = truncated or info["success"]
