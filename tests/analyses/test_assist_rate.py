import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2

import robotally


def build_runs(policy_count, run_count, **columns):
    index = np.arange(policy_count * run_count)
    runs = pl.DataFrame({"policy": [f"p{n}" for n in index // run_count]})
    fixed = {"items_total": 8, "items_moved": 8, "success": True, "duration_s": 180.0}
    return runs.with_columns(**fixed | columns)


def test_limits_are_garwoods_without_overdispersion():
    runs = build_runs(2, 2000, assists=pl.Series([0, 1] * 1000 + [None] * 2000))
    stated, unstated = robotally.throughput(runs)["leaderboard"].sort("policy").to_dicts()
    assert stated["assists_per_hour"] == pytest.approx(10)
    assert stated["assists_per_hour_low"] == pytest.approx(chi2.ppf(0.025, 2000) / 200, 1e-4)
    assert stated["assists_per_hour_high"] == pytest.approx(chi2.ppf(0.975, 2002) / 200, 1e-4)
    assert unstated["assists_per_hour"] is None


@pytest.mark.parametrize("run_count", [20, 100])
@pytest.mark.parametrize("dependence", ["none", "run", "session"])
def test_interval_covers_the_rate(run_count, dependence):
    rng, policy_count = np.random.default_rng(0), 500
    session = np.arange(policy_count * run_count) // (run_count // 10)
    multiplier = {
        "none": np.ones(len(session)),
        "run": rng.gamma(1, 1, len(session)),
        "session": rng.gamma(4, 1 / 4, session[-1] + 1)[session],
    }[dependence]
    columns = {"assists": rng.poisson(0.5 * multiplier)}
    columns |= {"session": session} if dependence == "session" else {}
    rows = robotally.throughput(build_runs(policy_count, run_count, **columns))["leaderboard"]
    is_covered = (rows["assists_per_hour_low"] <= 10) & (rows["assists_per_hour_high"] >= 10)
    assert 0.94 <= is_covered.mean() < 1
