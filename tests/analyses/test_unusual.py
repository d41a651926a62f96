import json

import numpy as np
import polars as pl
from support.simulate import build_trajectory

import robotally


def test_every_unusual_episode_is_listed_and_six_are_traced():
    row_counts = [20] * 30 + list(range(40, 49))
    steps = pl.concat(
        build_trajectory(np.arange(count) / 20, np.arange(count) / 64, episode=episode)
        for episode, count in enumerate(row_counts)
    )
    result = robotally.report(steps)
    rows = json.loads(result.to_json())["tables"]["unusual.episodes"]
    assert [row["episode"] for row in rows] == [str(episode) for episode in range(38, 29, -1)]
    assert result["unusual.traces"]["number"].unique().sort().to_list() == [1, 2, 3, 4, 5, 6]
