"""Several tables: a run is counted once, and different runs are never merged."""

import shutil
from importlib.resources import files

import pytest
from support.diagnostics import find_diagnostic, raises_input_error
from support.tables import build_step_log, count_by_policy, format_counts, write_tables

import robotally

TIMED = "policy,task,outcome,duration|A,cup,success,14|A,pen,fail,41|A,cup,fail,38|A,pen,success,9"
NUMBERED = "trial,policy,success|1,A,1|2,A,0|3,A,0|4,A,1"
STEPS = build_step_log("episode,t,x,y,z,success", "{e},{t},{xyz},{success}")
UNSCORED_STEPS = build_step_log("episode,t,x,y,z", "{e},{t},{xyz}")

COPIES = [
    (
        {
            "a.csv": "policy,success|A,True|A,False",
            "a.jsonl": '{"policy": "A", "success": true}|{"policy": "A", "success": false}',
        },
        "1/2",
    ),
    ({"a.csv": TIMED, "b.csv": TIMED}, "2/4"),
    ({"a.csv": TIMED, "b.csv": TIMED.replace("14", "14.2").replace("41", "40.7")}, "2/4"),
    ({"a.csv": TIMED, "before lunch.csv": TIMED.rpartition("|")[0]}, "2/4"),
    (
        {
            "a.csv": TIMED,
            "review.csv": "policy,task,outcome,duration|A,cup,success,14|A,cup,fail,38",
        },
        "2/4",
    ),
    ({"a.csv": NUMBERED, "a (1).csv": NUMBERED, "backup/a.csv": NUMBERED}, "2/4"),
    ({"a.csv": NUMBERED, "to check.csv": "trial,policy,success|2,A,0|3,A,0"}, "2/4"),
    (
        {"a.csv": "policy,success|A,1|A,fail|A,fail", "failed.csv": "policy,success|A,fail|A,fail"},
        "1/3",
    ),
    ({"a.csv": "success|1|0", "backup/a.csv": "success|1|0"}, "1/2"),
    ({"a.xlsx": {"act": "success|1|0", "act (2)": "success|1|0"}}, "1/2"),
    ({"a.xlsx": {"act": "success|1|0", "dp": "success|0", "Combined": "success|1|0|0"}}, "1/2 0/1"),
    (
        {
            "act.csv": "success|1|0",
            "dp.csv": "success|0",
            "all.csv": "policy,success|dp,0|act,1|act,0",
        },
        "1/2 0/1",
    ),
    (
        {
            "x/r.csv": "trial,success|1,1",
            "y/r.csv": "trial,success|1,0",
            "r.csv": "trial,policy,success|1,x,1|1,y,0",
        },
        "1/1 0/1",
    ),
    (
        {
            "a.csv": "run,success,duration|1,1,10.31|2,0,55.62|3,1,23.17|4,1,41.08",
            "b.csv": "run,success,duration|2,0,55.62|3,1,23.17|4,1,41.08|5,0,8.15",
        },
        "3/5",
    ),
    ({"a.csv": STEPS, "b.csv": STEPS}, "1/2"),
]
SUMMARIES = [
    ({"a.csv": "task,success|a,1/5|b,2/5", "b.csv": "successes,trials|3,10"}, "3/10"),
    ({"a.csv": NUMBERED, "b.csv": "policy,successes,n|A,2,4|B,1,3"}, "2/4 1/3"),
    ({"a.csv": TIMED, "b.csv": "task,success|cup,1/2|pen,1/2"}, "2/4"),
    ({"a.csv": TIMED + "|A,cup,error,1", "b.csv": "policy,success|A,2/4"}, "2/5"),
    ({"a.csv": NUMBERED, "b.csv": "policy,success_rate|A,0.5"}, "2/4"),
    ({"a.csv": NUMBERED, "b.csv": "policy,success,duration|A,0.5,12.5"}, "2/4"),
    ({"a.csv": NUMBERED, "b.csv": "policy,episodes,duration|A,4,12.5"}, "2/4"),
    ({"a.csv": NUMBERED, "b.csv": "task,both_success,a_only_success|cup,1,0|pen,0,1"}, "2/4"),
    ({"a.xlsx": {"Runs": NUMBERED, "Summary": "object,near,far|cup,1,0|pen,0,1"}}, "2/4"),
    ({"a.xlsx": {"Runs": "success|1|0", "Sheet2": "successes,trials|1,2"}}, "1/2"),
    (
        {
            "x/r.csv": "success|1|0",
            "y/r.csv": "success|0",
            "table.csv": "policy,success|x,1/2|y,0/1",
        },
        "1/2 0/1",
    ),
    (
        {
            "mon.csv": "successes,n|3,5",
            "tue.csv": "successes,n|4,5",
            "total.csv": "successes,n|7,10",
        },
        "7/10",
    ),
    ({"c.csv": "successes,n|3,5", "c - Copy.csv": "successes,n|3,5"}, "3/5"),
]
DIFFERENT_RUNS = [
    ({"x/steps.csv": UNSCORED_STEPS, "y/runs.csv": "episode,success|0,0|1,1"}, "0/0 1/2"),
    ({"a.csv": "policy,success|A,1|A,0", "b.csv": "policy,condition,success|A,dark,1/2"}, "2/4"),
    ({"seed0.csv": "task,successes,n|a,9,10", "seed1.csv": "task,successes,n|a,9,10"}, "18/20"),
    ({"a.csv": "trial,date,success|1,mon,1", "b.csv": "trial,date,success|1,tue,1"}, "2/2"),
    ({"am.csv": NUMBERED, "pm.csv": NUMBERED}, "4/8"),
    ({"am.csv": NUMBERED, "pm.csv": NUMBERED.replace("4,A,1", "4,A,0")}, "3/8"),
    ({"mon/r.csv": NUMBERED, "tue/r.csv": NUMBERED}, "4/8"),
    ({"am.csv": "success,duration|0,30|0,30|1,9", "pm.csv": "success,duration|0,30|0,30"}, "1/5"),
    ({"a.xlsx": {"left": NUMBERED, "right": NUMBERED}}, "4/8"),
    ({"am.csv": STEPS, "pm.csv": STEPS.replace(",0,0,", ",1,0,")}, "2/4"),
    ({"octo.csv": "success,notes|1,a|0,b", "rt1.csv": "success|0"}, "1/2 0/1"),
    ({"x/steps.csv": STEPS, "y/runs.csv": "episode,success|0,0|1,0"}, "1/2 0/2"),
    (
        {
            "steps.csv": STEPS.replace("episode", "policy,episode").replace("|", "|A,"),
            "runs.csv": "policy,episode,success|B,0,0",
        },
        "1/2 0/1",
    ),
]
JOINS = [
    ({"steps.csv": UNSCORED_STEPS, "runs.csv": "episode,success|0,1|1,1|2,0"}, "2/3"),
    (
        {"steps.csv": STEPS, "runs.csv": "episode,policy,outcome|ep_00,A,success|ep_01,A,timeout"},
        "1/2",
    ),
    ({"logs/steps.csv": UNSCORED_STEPS, "labels/runs.csv": "episode,success|0,1|1,1"}, "2/2"),
    (
        {
            "x/s.csv": UNSCORED_STEPS,
            "x/r.csv": "episode,success|0,1|1,1",
            "y/s.csv": UNSCORED_STEPS,
            "y/r.csv": "episode,success|0,0|1,1",
        },
        "2/2 1/2",
    ),
    ({"outcomes.csv": "trial,success|1,1|2,0", "key.csv": "trial,policy|1,A|2,B"}, "1/1 0/1"),
    (
        {
            "steps.csv": STEPS,
            "runs.csv": "episode,success|0,1|1,0",
            "runs copy.csv": "episode,success|0,1|1,0",
        },
        "1/2",
    ),
]


@pytest.mark.parametrize(
    ("files", "expected"),
    [*COPIES, *SUMMARIES, *DIFFERENT_RUNS, *JOINS],
    ids=lambda value: str(value)[:70],
)
def test_each_run_is_counted_once(tmp_path, files, expected):
    assert format_counts(write_tables(tmp_path, files)) == expected


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"a.csv": TIMED, "b.csv": TIMED.replace("fail,41", "success,41")}, "ambiguous_copy"),
        ({"a.csv": NUMBERED, "a_old.csv": NUMBERED}, "ambiguous_copy"),
        ({"a copy.csv": NUMBERED, "a.csv": NUMBERED.rpartition("|")[0]}, "ambiguous_copy"),
        (
            {
                "a.xlsx": {
                    "act": "success|1|1|1",
                    "dp": "success|0",
                    "All": "policy,success|act,1|dp,0",
                }
            },
            "ambiguous_copy",
        ),
        ({"a.csv": NUMBERED, "summary.csv": "policy,success|A,1/3"}, "ambiguous_summary"),
        ({"steps.csv": STEPS, "runs.csv": "episode,success|0,1|1,1"}, "conflicting_episodes"),
        (
            {"steps.csv": UNSCORED_STEPS, "runs.csv": "episode,success|1,1|2,1"},
            "episode_id_mismatch",
        ),
    ],
    ids=lambda value: str(value)[:70],
)
def test_inconclusive_overlap_is_rejected(tmp_path, files, code):
    with raises_input_error(code):
        robotally.read(write_tables(tmp_path, files))


def test_copy_contributes_its_extra_columns(tmp_path):
    annotated = (
        TIMED.replace("duration", "duration,rig").replace("|A", ",r1|A").replace("rig,r1", "rig")
        + ",r2"
    )
    episodes = robotally.read(
        write_tables(tmp_path, {"a.csv": TIMED, "longer name.csv": annotated})
    )
    assert sorted(episodes.table["rig"]) == ["r1", "r1", "r1", "r2"]
    assert {reason.code: count for reason, count in episodes.excluded.items()} == {"duplicate": 4}


def test_files_that_are_pooled_under_one_policy_are_named(tmp_path):
    write_tables(tmp_path, {"swift.csv": "success,notes|1,a|0,b", "steady.csv": "success|0|0|0"})
    files = find_diagnostic(robotally.read(tmp_path), "files_pooled").values["files"]
    assert files == [str(tmp_path / "steady.csv"), str(tmp_path / "swift.csv")]


def test_account_lists_everything_unused(tmp_path):
    files = {
        "runs.csv": "Week 3,,|trial,success,rig|1,1,a|2,0,a|trial,success,rig|Total,1,|# checked "
        "twice,,",
        "book.xlsx": {"Log": "policy,success|B,1", "Rates": "policy,success rate|B,1.0"},
        "loss.csv": "epoch,loss|1,0.3",
        "notes.yaml": "a: 1",
    }
    account = robotally.read(write_tables(tmp_path, files)).account
    assert account.summary == "3 rows as 3 episodes of 2 policies"
    assert {(u.kind, u.file.rpartition("/")[2], u.names, u.code) for u in account.unused} == {
        ("row", "runs.csv", ("1",), "title_row"),
        ("row", "runs.csv", ("5",), "repeated_header"),
        ("row", "runs.csv", ("6",), "total_row"),
        ("row", "runs.csv", ("7",), "remark_row"),
        ("column", "runs.csv", ("rig",), "extra_column"),
        ("worksheet", "book.xlsx", ("Rates",), "rates_without_counts"),
        ("file", "loss.csv", (), "not_episode_table"),
        ("file", "notes.yaml", (), "unknown_format"),
    }


def test_many_files_with_one_header_keep_their_own_rows(tmp_path):
    files = {
        f"p{n % 3}/day{n}.csv": f"trial,success,duration|1,1,{n}.5|2,0,{90 + n}" for n in range(30)
    }
    assert format_counts(write_tables(tmp_path, files)) == "10/20 10/20 10/20"
    write_tables(
        tmp_path,
        {
            "p1/day7 copy.csv": files["p1/day7.csv"],
            "p2/z.csv": "trial,success,duration|1,1,3|Total,1,3",
        },
    )
    assert format_counts(tmp_path) == "10/20 10/20 11/21"
    with raises_input_error("invalid_value") as error:
        robotally.read(write_tables(tmp_path, {"p2/z.csv": "trial,success,duration|1,1,3|2,0,-3"}))
    assert (error.value.file, error.value.row) == (str(tmp_path / "p2/z.csv"), 3)


@pytest.mark.parametrize("suffix", ["csv", pytest.param("xlsx", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("name", "analyses"),
    [
        ("runs.csv", ["check", "success", "throughput", "compare"]),
        ("steps.parquet", ["motion", "robustness"]),
    ],
)
def test_own_output_adds_no_episode(tmp_path, name, analyses, suffix):
    shutil.copy(files("robotally.examples") / name, tmp_path)
    episodes = robotally.read(tmp_path)
    for analysis in analyses:
        file_name = f"{analysis}-{{name}}" if suffix == "csv" else analysis
        getattr(robotally, analysis)(episodes).save(tmp_path / f"{file_name}.{suffix}")
    again = robotally.read(tmp_path)
    assert count_by_policy(again) == count_by_policy(episodes)
    assert len(again) == len(episodes)
