"""Decode the requested fields of JSON steps. Worker processes import this, so it imports little.

msgspec validates each step and skips the other fields. Encoding the values as MessagePack is the
fastest conversion from Python floats to an array: each is a marker byte and a big-endian float64.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from robotally.readers.formats.vla_eval.model import INITIAL_PREFIX, StepFetcher

PACKED_FLOAT_BYTES = 9
# Replaces the bare tokens NaN and Infinity, which Python's `json` writes and msgspec rejects.
NON_FINITE_SENTINEL = 1.2345678987654321e308


class DecodedSteps(NamedTuple):
    """The steps of consecutive episodes."""

    sample_counts: list[list[int]]  # indexed by episode, then by field
    packed_fields: list[bytes]  # for each field, the concatenated samples
    has_non_finite: bool
    error: str = ""  # refers to the first episode that `sample_counts` lacks


@dataclass(frozen=True)
class StepDecoder:
    """A picklable function from step locations to `DecodedSteps`."""

    fetch_steps: StepFetcher
    widths: Mapping[str, int | None]  # per field: its vector length, or None if scalar
    has_initial_fields: bool  # whether step 0 also holds the sample before any action

    def __call__(self, locations: Sequence[Any]) -> DecodedSteps:
        step_decoder = self._build_json_decoder("")
        initial_decoder = self._build_json_decoder(INITIAL_PREFIX)
        getters = [attrgetter(f"field{index}") for index in range(len(self.widths))]
        sample_sizes = [compute_sample_size(width) for width in self.widths.values()]
        counts: list[list[int]] = []
        chunks_by_field: list[list[bytes]] = [[] for _ in getters]
        has_non_finite = False
        for text in self.fetch_steps(locations, False):
            try:
                try:
                    rows = step_decoder.decode_lines(text)
                except msgspec.DecodeError:
                    text, has_non_finite = _replace_non_finite(text), True
                    rows = step_decoder.decode_lines(text)
                if self.has_initial_fields:
                    rows.insert(0, initial_decoder.decode(text.partition(b"\n")[0]))
            except (msgspec.DecodeError, RecursionError) as error:
                message = str(_find_syntax_error(text) or error)
                return DecodedSteps(counts, [], has_non_finite, message)
            counts.append([])
            for getter, size, chunks in zip(getters, sample_sizes, chunks_by_field, strict=True):
                samples = list(map(getter, rows))
                packed = msgspec.msgpack.encode(samples)
                # Fields that were recorded in separate calls can be on separate rows.
                if len(packed) < size * len(samples):
                    samples = [sample for sample in samples if sample is not None]
                    packed = msgspec.msgpack.encode(samples)
                chunks.append(packed[len(packed) - size * len(samples) :])
                counts[-1].append(len(samples))
        return DecodedSteps(counts, list(map(b"".join, chunks_by_field)), has_non_finite)

    def _build_json_decoder(self, prefix: str) -> msgspec.json.Decoder[Any]:
        names = {f"field{index}": prefix + name for index, name in enumerate(self.widths)}
        types: list[Any] = [
            float if width is None else tuple[(float,) * width]  # type: ignore[misc]
            for width in self.widths.values()
        ]
        fields = [(name, type_ | None, None) for name, type_ in zip(names, types, strict=True)]
        return msgspec.json.Decoder(msgspec.defstruct("Step", fields, rename=names, gc=False))


def compute_sample_size(width: int | None) -> int:
    """Return the bytes of one packed sample: a float, or an array of `width` with its header."""
    return len(msgspec.msgpack.encode(0.1 if width is None else [0.1] * width))


def _find_syntax_error(text: bytes) -> Exception | None:
    """Distinguish a truncated step, which can also fail validation, from a field's wrong shape."""
    try:
        msgspec.json.Decoder(msgspec.Raw).decode_lines(text)
    except (msgspec.DecodeError, RecursionError) as error:
        return error
    return None


def _replace_non_finite(text: bytes) -> bytes:
    sentinel = repr(NON_FINITE_SENTINEL).encode()
    return text.replace(b"NaN", sentinel).replace(b"Infinity", sentinel)
