"""LIBERO-Plus's variant names and task id ranges."""

import json
import os
from pathlib import Path

import polars as pl
import pytest

from robotally.readers.normalization.libero_plus import parse_variant_names, resolve_variant_ids
from robotally.suites.libero import TASKS
from robotally.suites.libero_plus import (
    BACKGROUND,
    CAMERA,
    CATEGORIES,
    LANGUAGE,
    LAYOUT,
    LIGHT,
    NOISE,
    ROBOT,
)

CENTER_TASK = TASKS["libero_spatial"][2]
SUFFIXES = {
    "table_12": BACKGROUND,
    "tb_3": BACKGROUND,
    "view_0_0_100_2_352_initstate_0": CAMERA,
    "view_0_0_100_0_0_initstate_10": ROBOT,
    "language_2_view_0_0_100_0_0_initstate_0": LANGUAGE,
    "view_0_0_100_0_0_initstate_0_noise_41": NOISE,
    "add_10": LAYOUT,
    "level3_sample1": LAYOUT,
    "moved_level3_sample1": LAYOUT,
    "light_7": LIGHT,
}


@pytest.mark.parametrize("space", ["_", " "])
@pytest.mark.parametrize("scene", ["", "LIVING ROOM SCENE2 "])
def test_parse_every_suffix_of_every_task(space, scene):
    tasks = [task for suite in TASKS.values() for task in suite]
    expected = [(task, category, suffix) for task in tasks for suffix, category in SUFFIXES.items()]
    names = [
        f"{scene}{task} {suffix}".replace("_", " ").replace(" ", space)
        for task, _, suffix in expected
    ]
    assert parse_variant_names(pl.Series(names)).rows() == expected


def test_other_names_are_not_split():
    names = pl.Series(["wipe table 2", None, f"{CENTER_TASK} twice", CENTER_TASK.replace(" ", "_")])
    assert parse_variant_names(names).rows() == [(None, None, None)] * 3 + [
        (CENTER_TASK, None, None)
    ]


def test_id_ranges_give_published_counts():
    ids = pl.DataFrame({"suite": list(TASKS)}).join(
        pl.select(id=pl.int_range(-1, 3000)), how="cross"
    )
    table = ids.hstack(resolve_variant_ids(ids["suite"], ids["id"])).drop_nulls()
    counts = dict(table["condition"].value_counts().rows())
    assert [counts[name] for name in CATEGORIES] == [1599, 1550, 1537, 1142, 1076, 1601, 1525]
    cameras = table.filter(suite="libero_spatial", condition=CAMERA)
    assert (cameras["id"].min(), cameras.height) == (608, 376)


@pytest.mark.slow
def test_all_real_names_and_ids():
    if "LIBERO_PLUS_CLASSIFICATION" not in os.environ:
        pytest.skip("set LIBERO_PLUS_CLASSIFICATION to LIBERO-Plus's task_classification.json")
    suites = json.loads(Path(os.environ["LIBERO_PLUS_CLASSIFICATION"]).read_text())
    real = pl.DataFrame([{**task, "suite": suite} for suite in suites for task in suites[suite]])
    by_name, by_id = (
        parse_variant_names(real["name"]),
        resolve_variant_ids(real["suite"], real["id"] - 1),
    )
    assert by_name.n_unique() == 10_030
    assert by_name["condition"].equals(real["category"])
    assert by_id.drop("variant").equals(by_name.drop("variant"))
