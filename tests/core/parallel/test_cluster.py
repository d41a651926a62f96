"""Address checks. The `ray` module is a mock, so no test here can start a cluster."""

import socket
import sys
from unittest.mock import Mock

import pytest
from support.diagnostics import raises_input_error

from robotally.core.parallel.cluster import connect_to_ray


@pytest.fixture
def ray(monkeypatch):
    module = Mock(**{"is_initialized.return_value": False})
    monkeypatch.setitem(sys.modules, "ray", module)
    return module


@pytest.mark.parametrize(
    ("address", "variable"),
    [("local", ""), ("", ""), (" ", ""), ("auto", "local"), ("auto", " local"), ("local", "auto")],
)
def test_address_that_would_start_a_cluster_is_rejected(ray, monkeypatch, address, variable):
    monkeypatch.setenv("RAY_ADDRESS", variable)
    with raises_input_error("invalid_ray_address"), connect_to_ray(address):
        pass
    ray.init.assert_not_called()


@pytest.mark.parametrize(
    ("address", "variable", "expected"),
    [
        ("auto", "", "auto"),
        ("auto", "auto", "auto"),
        ("auto", "{server}", "{server}"),
        ("{server}", "local", "{server}"),
        ("ray://{server}", "local", "ray://{server}"),
    ],
)
def test_variable_overrides_only_auto(ray, monkeypatch, address, variable, expected):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = f"127.0.0.1:{listener.getsockname()[1]}"
        monkeypatch.setenv("RAY_ADDRESS", variable.format(server=server))
        with connect_to_ray(address.format(server=server)):
            assert ray.init.call_args.kwargs["address"] == expected.format(server=server)
    ray.shutdown.assert_called_once()


@pytest.mark.parametrize("use_variable", [False, True])
def test_unreachable_cluster_is_rejected_before_ray_retries(ray, monkeypatch, use_variable):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        monkeypatch.setenv("RAY_ADDRESS", address)
        connection = connect_to_ray("auto" if use_variable else address)
        with raises_input_error("ray_unreachable") as error, connection:
            pass
    assert error.value.values == {"address": address}
    ray.init.assert_not_called()
