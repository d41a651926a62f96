import pytest
from support.diagnostics import find_diagnostic, get_codes
from support.recordings import build_random_walk

from robotally import convert, motion, read


@pytest.fixture
def store(tmp_path):
    convert(build_random_walk(0.01, "act"), output=tmp_path)
    return tmp_path


def test_empty_mapping_drops_stored_signal(store):
    assert motion(store)["episodes"]["joint_jerk_mean"].count() == 2
    table = motion(store, map={"joints": ""})["episodes"]
    assert (table["joint_jerk_mean"].count(), table["jerk_mean"].count()) == (0, 2)


@pytest.mark.parametrize("options", [{"map": {"ee": "action[0:3]"}}, {"arm": "left"}])
def test_remapping_stored_signal_gives_warning(store, options):
    assert "stored_signals_fixed" not in get_codes(read(store))
    diagnostic = find_diagnostic(read(store, **options), "stored_signals_fixed")
    assert (diagnostic.severity, diagnostic.values) == ("warning", options)
