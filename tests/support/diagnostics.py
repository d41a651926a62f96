"""Assertions on the codes of diagnostics and errors."""

from contextlib import contextmanager

import pytest

from robotally.core.errors import InputError


def get_codes(subject):
    """Return the codes of the diagnostics of a result, of episodes or of a source."""
    return [diagnostic.code for diagnostic in subject.diagnostics]


def find_diagnostic(subject, code):
    """Return the first diagnostic of `subject` that has `code`; fail if there is none."""
    assert code in get_codes(subject)
    return subject.diagnostics[get_codes(subject).index(code)]


@contextmanager
def raises_input_error(code):
    """Like `pytest.raises(InputError)`, and assert that the error has `code`."""
    with pytest.raises(InputError) as exception_info:
        yield exception_info
    assert exception_info.value.code == code, exception_info.value
