from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.diagnostics import raises_input_error

from robotally.core.errors import InputError
from robotally.core.urls import redact_url
from robotally.readers.remote.location import parse_location, parse_remote_path


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("https://me:pw@example.com/a.csv?sig=1#x", "https://example.com/a.csv"),
        ("https://token@example.com:8443/a@b", "https://example.com:8443/a@b"),
        ("--labels=s3://key:se/cr+et@bucket/a", "--labels=s3://bucket/a"),
        ("hf://datasets/lab/runs@v1/meta", "hf://datasets/lab/runs@v1/meta"),
        ("http://[::1]:80/a", "http://[::1]:80/a"),
        ("runs/what?.csv", "runs/what?.csv"),
    ],
)
def test_redact_url(argument, expected):
    assert redact_url(argument) == expected


@given(st.sampled_from(["https", "s3"]), st.text("/@:?#%+=", max_size=3))
def test_password_with_any_punctuation_is_redacted(scheme, punctuation):
    url = f"{scheme}://me:SECRET{punctuation}SECRET@example.com/a.csv"
    try:
        text = repr(parse_location(url))
    except InputError as error:
        text = str(error)
    assert "SECRET" not in text


@pytest.mark.parametrize(
    ("page", "url"),
    [
        ("lab/runs", "hf://datasets/lab/runs"),
        ("lab/runs/tree/main/day%201", "hf://datasets/lab/runs/day 1"),
        ("lab/runs/blob/v2.1/a.csv", "hf://datasets/lab/runs@v2.1/a.csv"),
    ],
)
def test_hub_page_address_is_converted(page, url):
    assert parse_location(f"https://huggingface.co/datasets/{page}").url == url


@pytest.mark.parametrize(
    "url", ["ftp://example.com/a", "zip::s3://bucket/a", "s3://", "s3://key:secret@bucket/a"]
)
def test_unsupported_url_is_refused(url):
    with raises_input_error("invalid_url"):
        parse_location(url)


@given(st.lists(st.sampled_from(["a", "..", ".", "", " ", "..\\a", "a.b"]), min_size=1, max_size=4))
def test_accepted_name_stays_below_its_root(parts):
    with suppress(InputError):
        assert set(parse_remote_path("/".join(parts), "s3://bucket").parts) <= {"a", "a.b"}
        assert set(parts) <= {"a", "a.b"}
