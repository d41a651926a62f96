"""Tables that resemble another kind of table. A wrong reading of any is a wrong success rate."""

import datetime
import shlex
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.tables import build_step_log, format_counts, write_tables

import robotally
from robotally.cli.options import READING_OPTIONS
from robotally.cli.syntax import FlagSyntax
from robotally.core import options as option_syntax


def split_step_log(header, row_template):
    return {f"episode_{e:03}.csv": build_step_log(header, row_template, [e]) for e in (0, 1)}


def join_rows(header, rows):
    return "|".join([header, *rows])


STEP_TABLES = [
    (split_step_log("timestamp,x,y,z,success", "{t},{xyz},{success}"), "1/2"),
    (split_step_log("ee_x,ee_y,ee_z,success", "{xyz},{success}"), "1/2"),
    (split_step_log("elapsed_s,reward,success", "{t},0,{success}"), "1/2"),
    (build_step_log("id,t,x,y,z,success", "{i},{t},{xyz},{success}", [0]), "1/1"),
    (build_step_log("env_idx,episode,step,success", "{e},0,{i},{success}"), "1/2"),
    (build_step_log("traj_id,t,x,y,z,success", "{e},{t},{xyz},{success}"), "1/2"),
    (
        build_step_log(
            "episode,date,t,x,y,z,success", "{e},2027-01-01 10:00:{i},{t},{xyz},{success}"
        ),
        "1/2",
    ),
    (
        build_step_log(
            "episode,frame,time,x,y,z,success", "{e},base_link,10:00:{i:02}.0,{xyz},{success}"
        ),
        "1/2",
    ),
    (build_step_log("episode,step,reward,success", "{e},10{i:02},0,{success}"), "1/2"),
    (build_step_log("episode,t,reward,success", "{e},{clock},0,{success}"), "1/2"),
    (build_step_log("episode,phase,t,x,y,z,success", "{e},reach,{t},{xyz},{success}"), "1/2"),
    ("episode,step,result|0,0,ok|0,1,ok|0,2,safety stop", "0/1"),
    ("policy,episode,step,success|A,0,0,0|A,0,1,1|policy,episode,step,success|A,1,0,0", "1/2"),
    # An id under an unknown header, at which the robot or the clock resets.
    (build_step_log("eval_id,t,reward,success", "{e},{t},0,{success}"), "1/2"),
    (build_step_log("take_no,t,x,y,z,success", "{e},{clock},{xyz},{success}"), "1/2"),
    (build_step_log("scene,step,x,y,z,success", "s{e},{i},{xyz},{success}"), "1/2"),
]
EPISODE_TABLES = [
    (join_rows("t,success", (f"{i / 2},{int(i > 3)}" for i in range(1, 9))), "5/8"),
    ("policy,x,y,z,time,success|A,.1,.2,0,12.1,1|A,.3,.2,0,12.5,0|A,.3,.2,0,13.0,0", "1/3"),
    ("policy,step,success|A,101,1|A,102,1|A,103,0", "2/3"),
    ("policy,time,success|A,10,1|A,11.5,0|A,10.5,0|A,11,1|A,10,0", "2/5"),
    (join_rows("time_s,success", (f"{5 + i / 4},{int(i < 9)}" for i in range(14))), "9/14"),
    (join_rows("t,success", (f"{5 + i**1.1 / 4},{int(i > 9)}" for i in range(14))), "4/14"),
    (
        join_rows("timestamp,success", (f"{1.8e9 + i / 5},{int(i % 3 > 0)}" for i in range(9))),
        "6/9",
    ),
    (join_rows("x,y,z,success", (f"{i / 50},0,0,{int(i < 5)}" for i in range(12))), "5/12"),
    (
        join_rows(
            "worker,timestamp,num_steps,success",
            (f"{i % 2},{1.8e9 + i / 9},{50 + i * i},{int(i > 3)}" for i in range(9)),
        ),
        "5/9",
    ),
    (
        join_rows(
            "step,episode,success", (f"{s}000,{e},{int(s > e)}" for s in (1, 2, 3) for e in (1, 2))
        ),
        "3/6",
    ),
    ("light,trial,success|dim,1,1|dim,2,1|bright,1,1|bright,2,0|bright,3,0", "3/5"),
    (
        "side,trial,timestamp,success|l,1,1800000000,0|l,2,1800000060,0|r,1,1800000120,1|r,2,1800000180,1",
        "2/4",
    ),
    ("run,stage,success|1,reach,1|1,lift,0|2,reach,1|2,lift,1|3,reach,0", "1/3"),
    ("policy,trial,success|A,1,1|A,2,0|,3,|,4,", "1/2"),
    ("Robot,Thing,Verdict,Why|a,pair,fail,task|a,cup,success,|b,cup,fail,", "1/3"),
    ("|".join(["remark"] * 200 + ["policy,success", "A,1", "A,0"]), "1/2"),
]
OUTCOME_COLUMNS = [
    ("verdict,notes|yes,|no,slipped|no,", "1/3"),
    ("episode,status,solved|1,success,False|2,success,True", "1/2"),
    ("episode,status,reward|1,ok,0|2,ok,1", "0/0"),
    ("episode,status,score|1,success,0|2,success,1", "1/2"),
    ("episode,status,score|1,success,0.2|2,success,1", "0/0"),
    ("policy,operator_result|A,success|A,fail", "1/2"),
    ("policy,attempts,success|A,3,1|A,1,1|A,2,0", "2/3"),
    ("n,policy,outcome|1,A,success|2,A,fail|3,B,success|4,B,fail", "1/2 1/2"),
    ("policy,grasped,placed,success|A,yes,no,no|A,yes,yes,yes", "1/2"),
    ("episode,terminated,truncated|0,True,False|1,False,True", "0/0"),
    ("policy,trial,success|A,1,✔|A,2,|A,3,|A,4,✔", "2/4"),
    ("policy,trial,success|A,1,✔|A,2,n/a|A,3,✔", "2/2"),
    ("policy,trial,success|A,1,1|A,2,|A,3,0", "1/2"),
    ("success,error|True,|,CUDA OOM|,Timeout", "1/3"),
    ("policy,success,failure|A,1,|A,,1|A,,1", "1/3"),
    ("policy,success,time|A,1,12|A,0,DNF", "1/2"),
    (
        {"a.json": '{"model": "A", "success": 0.5, "runs": [{"success": 1}, {"success": 0}]}'},
        "1/2",
    ),
    ({"a.json": '{"successes": [true, false, false], "seeds": [1, 2, 3]}'}, "1/3"),
]
WIDE_TABLES = [
    ("policy,lift,can|A,3/10,4/10", "7/20"),
    ("seed,10000,20000|1,1,0|2,1,1", "2/2 1/2"),
    ("task,run_1,run_2|a,3/10,9/10", "12/20"),
    ("task,Agent,Ours|cup,5/10,9/10", "5/10 9/10"),
    ("trial,a_success,a_time,a_fast_success|1,1,3,0", "1/1 0/1"),
    ("trial,swift,steady|1,1,0|2,0,1|3,1,1", "2/3 2/3"),
    ("trial,octo,openvla|1,1,0|2,1,1|3,0,0", "2/3 1/3"),
    ("trial,octo,openvla|1,✓,|2,,✓|3,✓,", "2/3 1/3"),
    ("task,octo_successes,rt1_successes,trials|cup,3,5,10|pen,1,2,10", "4/20 7/20"),
    ("policy,a,b,Sum|A,1/4,2/4,3/8", "3/8"),
    ("policy,a,b,LIBERO|A,1/4,2/4,3/8|B,0/4,2/4,2/8", "3/8 2/8"),
]
COUNT_TABLES = [
    ("policy,Success %,Episodes|A,80,500|B,33.4,500", "400/500 167/500"),
    ("policy,success,fail|A,6,4", "6/10"),
    ("policy,successes,failures,timeouts|A,6,2,2|B,5,5,0", "6/10 5/10"),
    ("policy,successes,failures,timeouts|A,6,4,2|B,5,5,0", "6/10 5/10"),
    ("policy,successes,failures,knocked_over|A,6,1,3", "6/10"),
    ("policy,successes,failures,jam,bin|A,6,1,2,1|B,5,5,0,0", "6/10 5/10"),
    ("policy,outcome,count|A,success,7|A,timeout,2|A,fail,1", "7/10"),
    ("policy,task,success|A,All,7/20|A,cup,3/10|A,bowl,4/10", "7/20"),
    ("policy,task,success|A,cup,3/10|A,bowl,4/10|A,合计,7/20", "7/20"),
    ("task,ACT,pi0|cup,3/10,4/10|bowl,4/10,5/10|Combined,7/20,9/20", "7/20 9/20"),
    ("policy,task,success|A,a,3/9|A,b,4/9|A,all,7/18|B,a,1/9|B,b,1/9|B,all,2/18", "7/18 2/18"),
    ("task,successes,trials|cup,3,10|pen,4,10|Avg. over tasks,3.5,10", "7/20"),
    ("task,successes,trials|cup,3,10|pen,4,10|Min,3,10|Max,4,10", "7/20"),
    ("task,successes,trials|All blocks stacked,3,10|pen,4,10|cup,5,10", "12/30"),
    ("suite,task,successes,trials|s,a,3,10|s,b,4,10|s,,7,20|t,a,1,10|t,b,1,10|t,,2,20", "9/40"),
]
STATISTIC_ROWS = [
    ("act,octo|1,0|1,1|1,1|0,0|3,2|75%,50%", "3/4 2/4"),
    ("policy,success|A,1|A,0|A,0|,0.33", "1/3"),
    (
        "id,result,loaded,moved,duration|1,timeout,4,0,120|2,timeout,4,0,120|3,timeout,8,0,240",
        "0/3",
    ),
    ("loaded,moved,duration|8,8,100|8,4,240|16,12,340", "1/2"),
    ("notes,policy,success|total failure,mean,0|average,mean,1", "1/2"),
    ("run,success,duration|1,1,9|2,0,7|Best,1,7|Worst,0,9|Std. dev.,0.7,1.4", "1/2"),
    ("task,success,duration|cup,1,9|cup,0,7|Average,0.5,8|Maximum,1,9", "1/2"),
    ("operator,trial,success|Max,1,1|Ana,2,0|Ana,3,1", "2/3"),
]


@pytest.mark.parametrize(
    ("files", "expected"),
    [*STEP_TABLES, *EPISODE_TABLES, *OUTCOME_COLUMNS, *WIDE_TABLES, *COUNT_TABLES, *STATISTIC_ROWS],
    ids=lambda value: str(value)[:50],
)
def test_table_is_read_without_options(tmp_path, files, expected):
    assert format_counts(write_tables(tmp_path, files)) == expected


# Each entry lists the counts that result from each option which the error offers.
AMBIGUOUS_TABLES = [
    ("rater,trial,success|a,1,1|a,2,0|b,1,1|b,2,0", "repeated_row", ["2/4"]),
    (
        build_step_log("episode,cycle,success", "{e},{i},{success}"),
        "ambiguous_rows",
        ["1/40", "1/2"],
    ),
    ("trial,success|1,1|2,0|3,0|Fastest,1", "ambiguous_total", ["2/4"]),
    ("tick,busy,late|0,1,0|1,0,1|2,1,1", "ambiguous_columns", ["2/3 2/3", "1/1"]),
    ("step,episode,success|1,0,0|1,1,0|2,0,1|2,1,1", "ambiguous_rows", ["2/4", "2/2"]),
    ("trial,step,success|1,1,1|1,2,1|1,3,0", "ambiguous_rows", ["2/3", "1/1", "0/1"]),
    ("trial,part,success|1,lid,1|1,cup,0|2,lid,1|2,cup,1", "ambiguous_rows", ["3/4", "1/2"]),
    (
        join_rows("x,y,z,success", (f"{i / 50},0,0,{int(i > 5)}" for i in range(9))),
        "ambiguous_rows",
        ["3/9", "1/1"],
    ),
    (
        join_rows("timestamp,success", (f"{1.8e9 + i**1.1 / 9},{int(i > 6)}" for i in range(9))),
        "ambiguous_rows",
        ["2/9", "1/1"],
    ),
    (
        build_step_log("camera,episode,step,success", "{e},0,{i},{success}"),
        "repeated_step",
        ["1/2"],
    ),
    (
        build_step_log("episode,task,step,x,y,z,success", "0,{success},{i},{xyz},{success}", [0]),
        "label_changes_within_episode",
        ["1/1"],
    ),
    (
        build_step_log("eval_id,t,x,y,z,success", "{e},{clock},{clock},0,0,{success}"),
        "ambiguous_episode_id",
        ["1/2", "1/1"],
    ),
    ("policy,trial,score|A,1,3/5|A,2,5/5", "ambiguous_fraction", ["1/2", "8/10"]),
    ("policy,Placed|A,3/5", "ambiguous_fraction", ["0/1", "3/5"]),
    ("policy,success,episodes|A,1,50|B,0,50", "ambiguous_rates", ["1/50 0/50"]),
    ("policy,successes,trials|act,4,10|dp,6,10|pi0,10,20", "ambiguous_total", ["4/10 6/10 10/20"]),
    ("policy,a,b,c|A,1/4,2/4,3/8", "ambiguous_total", ["3/8", "6/16"]),
    ("task,success|cup,1|pen,0|Max,1", "ambiguous_total", ["2/3"]),
    ("policy,successes,failures,timeouts|A,6,2,2", "ambiguous_trial_count", ["6/8", "6/10"]),
    ("policy,Reached,Lifted|A,9/10,4/10", "ambiguous_columns", ["4/10", "13/20"]),
    ("trial,door,mug|1,1,0|2,1,1|3,0,0", "ambiguous_columns", ["2/3 1/3", "1/3"]),
    ("trial,grasp_success,place_success|1,1,0|2,1,1", "ambiguous_columns", ["2/2 1/2", "1/2"]),
    ("trial,late,noisy,duration|1,1,0,5|2,0,1,6|3,1,0,9", "ambiguous_columns", ["2/3 1/3", "1/3"]),
    ("policy,trial,success|A,1,yes|A,2,|A,3,yes", "ambiguous_blank_outcome", ["2/3"]),
    ("trial,act,octo|1,success,knocked|2,fail,knocked", "unknown_outcome", ["1/2 0/2"]),
    ("trial,success|1,1|2,0|1,0|2,0", "conflicting_episodes", ["1/4"]),
    ("trial,success|1,1|2,1|1,1|2,1", "repeated_row", ["4/4"]),
    ("success,minutes,seconds|1,2,300|0,4,100", "ambiguous_duration", ["1/2", "1/2"]),
    (
        build_step_log("episode,t,x,y,z,success", "{e},{i}0,{xyz},{success}"),
        "ambiguous_time_unit",
        ["1/2"] * 4,
    ),
    (
        {"r.csv": "success,duration|1,5|0,9", "r copy.csv": "success,duration|1,5|1,8"},
        "ambiguous_copy",
        ["3/4"],
    ),
    (
        {"a.jsonl": '{"policy":"A","success":1}', "b.csv": "policy,successes,n|A,3,9"},
        "ambiguous_summary",
        ["4/10"],
    ),
    (
        {"x/r.csv": "policy,success|A,1|A,0", "y/r.csv": "policy,successes,n|A,3,9"},
        "ambiguous_summary",
        ["4/11"],
    ),
]


@pytest.mark.parametrize(
    ("files", "code", "expected"), AMBIGUOUS_TABLES, ids=lambda value: str(value)[:50]
)
def test_each_printed_flag_works_when_pasted(tmp_path, monkeypatch, files, code, expected):
    monkeypatch.setattr(option_syntax, "_syntax", FlagSyntax())
    with raises_input_error(code) as error:
        robotally.read(write_tables(tmp_path, files))
    command = click.Command("read", params=list(READING_OPTIONS))
    for offered, counts in zip(error.value.values["options"], expected, strict=True):
        flags = option_syntax.format_options(**offered)
        assert flags in error.value.remedy
        parsed = command.make_context("read", shlex.split(flags)).params
        assert format_counts(tmp_path, **parsed) == counts


@pytest.mark.parametrize(
    ("files", "code", "row"),
    [
        ("A,cup,success|A,cup,fail|B,cup,success", "missing_header", None),
        ("trial,a_success,a_time (s),b_success,b_time (min)|1,1,120,1,2", "mixed_units", None),
        ("episode,step,items_moved|0,0,0|0,1,1|0,2,0", "decreasing_count", 4),
        ("policy,Success %,Episodes|A,81,7", "rates_without_counts", None),
        ("policy,success|A,0.8|B,1", "rates_without_counts", None),
        ("task,Trial 1,Trial 2,Trial 3|cup,1,0.5,1|bowl,0,0.5,1", "unknown_outcome", 2),
        ('policy,success|A,1|"""",0', "ditto_mark", 3),
        ("policy,success,Duration (mm:ss)|A,1,2.30", "invalid_duration", 2),
        ("policy,success,Duration|A,1,3:45:00|A,0,0:00:45", "ambiguous_duration", 2),
        ("task,success|cup,1|rt2,|cup,0|Day 2,|task,success|cup,0", "heading_row", 3),
        (
            build_step_log("t,x,y,z,done,success", "{clock},{xyz},{last},0"),
            "missing_episode_id",
            22,
        ),
        (build_step_log("t,x,y,z,success", "{clock},{xyz},{success}"), "missing_episode_id", 22),
        (
            build_step_log("episode,x,y,z,success", "{e},{xyz},{success}", [0, 1, 0]),
            "reused_episode_id",
            42,
        ),
        (
            build_step_log("episode,task,t,x,y,z,success", "{e},{i!s:.0}a,{t},{xyz},0").replace(
                "0,a,0.0,", "0,home,0.0,"
            ),
            "label_changes_within_episode",
            3,
        ),
    ],
    ids=lambda value: str(value)[:50],
)
def test_invalid_table_is_rejected_at_its_row(tmp_path, files, code, row):
    with raises_input_error(code) as error:
        robotally.read(write_tables(tmp_path, files) / "a.csv")
    assert error.value.row == row


def test_policy_without_successes_is_kept(tmp_path):
    write_tables(tmp_path, "trial,ACT,pi0|1,S,F|2,F,F")
    assert format_counts(tmp_path, success_means="S") == "1/2 0/2"


def test_pooled_count_rows_are_reported(tmp_path):
    episodes = robotally.read(write_tables(tmp_path, "horizon,successes,trials|8,4,20|16,9,20"))
    assert find_diagnostic(episodes, "count_rows_pooled").values["columns"] == ["horizon"]


def test_step_limit_uses_the_step_of_first_success(tmp_path):
    for rows, expected in [("0,0|1,1|2,1|3,1", "1/1"), ("0,0|1,0|2,1|3,1", "0/1")]:
        assert (
            format_counts(write_tables(tmp_path, f"step,success|{rows}"), max_steps=2) == expected
        )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("success,min,sec|1,3,45|0,,50", [50, 225]),
        ("success,Time (h),Time (min),Time (s)|1,1,2,3", [3723]),
        ("success,duration_s,duration_min|1,90,1.5|0,30,0.5", [30, 90]),
        ("success,duration_s,duration_min|1,120,2|0,180,3", [120, 180]),
    ],
)
def test_duration_columns_are_added_only_if_they_are_parts(tmp_path, content, expected):
    assert sorted(robotally.read(write_tables(tmp_path, content)).table["duration_s"]) == expected


def test_points_separate_thousands_beside_decimal_commas(tmp_path):
    write_tables(tmp_path, "loaded;moved;Duration (s)|1.000;1.000;3600,5|800;800;980,5")
    assert robotally.read(tmp_path).table["items_moved"].sum() == 1800


def test_simulator_clock_and_arm_joints_take_precedence(tmp_path):
    header = "episode,time,sim_time,duration_ms,x_mm,y_mm,z_mm,q0,q1,q2,q3,success"
    write_tables(tmp_path, build_step_log(header, "{e},{i}.5,{t},50,{xyz},1,0,0,{t},1"))
    result = robotally.motion(tmp_path)
    row = result["summary"].row(0, named=True)
    assert (row["duration_s"], row["jerk_mean"]) == pytest.approx((0.95, 0.006))
    assert row["joint_path_length"] is None
    assert "column_chosen" in get_codes(result)


def test_pandas_frame_may_hold_objects():
    frame = pd.DataFrame(
        {"policy": "A", "success": [1, 0], "duration": [datetime.time(0, 2, 30), 120]}
    )
    frame = frame.assign(video=Path("a.mp4"), band=pd.cut([1, 2], 2), day=np.datetime64(0, "s"))
    indexed = frame.set_index("policy", drop=False)
    table = robotally.read(indexed, where={"policy": frame.policy.unique()}).table
    assert sorted(table["duration_s"]) == [120, 150]
