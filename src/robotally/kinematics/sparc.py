"""Spectral arc length (Balasubramanian, Melendez-Calderon, Roby-Brami and Burdet, 2015)."""

import numpy as np

from robotally.episodes.batch import Floats
from robotally.episodes.trajectories.segments import Segments, compute_differences, group_indices

CUTOFF_HZ = 10.0
MAGNITUDE_THRESHOLD = 0.05  # relative to the peak
_PADDING_FACTOR = 16
_MAX_CHUNK_BINS = 400_000


def compute_spectral_arc_length(speed: Floats, segments: Segments, rate: Floats) -> Floats:
    """Return minus the arc length of the normalised magnitude spectrum of each episode's speed.

    The arc ends at the last bin up to `CUTOFF_HZ` that reaches `MAGNITUDE_THRESHOLD`.

    Args:
        speed: Shape (rows,), in any unit; 0 on each episode's last row.
        segments: The episodes in `speed`.
        rate: Hz, of shape (episodes,).

    Returns:
        Shape (episodes,); NaN for an episode with under three steps, no rate or no motion.
    """
    result = np.full(len(rate), np.nan)
    step_counts = segments.row_counts - 1
    valid = np.flatnonzero((step_counts >= 3) & ~np.isnan(rate))
    widths = 2 ** np.ceil(np.log2(step_counts[valid])).astype(np.int64)
    for group in group_indices(widths):
        indices, width = valid[group], int(widths[group[0]])
        fft_size, speeds = _PADDING_FACTOR * width, segments.pad_episodes(speed, indices, width, 0)
        chunk_size = max(_MAX_CHUNK_BINS // fft_size, 1)
        for start in range(0, len(indices), chunk_size):
            chunk = slice(start, start + chunk_size)
            cutoff_bins = np.floor(CUTOFF_HZ * fft_size / rate[indices[chunk]] + 1e-9)
            cutoff_bins = np.minimum(cutoff_bins, fft_size // 2)
            spectra = _compute_padded_spectra(speeds[chunk], int(cutoff_bins.max()) + 1)
            result[indices[chunk]] = _compute_arc_lengths(spectra, cutoff_bins)
    return result


def _compute_padded_spectra(speeds: Floats, bin_count: int) -> Floats:
    """Return the first `bin_count` bins of `abs(rfft(speeds, P * N))`, for N columns and padding P.

    The bins P m + r are the unpadded transform of the row, shifted by r / P of a bin. Short
    transforms fit in the CPU cache, and conjugate symmetry gives half of the shifts.
    """
    row_count, width = speeds.shape
    half = _PADDING_FACTOR // 2
    coarse_bins = min(-(-bin_count // _PADDING_FACTOR), width // 2)
    phase_ramp = np.exp(np.arange(width) * (-2j * np.pi / (_PADDING_FACTOR * width)))
    shifted = np.empty((half, row_count, width), complex)
    for shift in range(half):
        np.multiply(shifted[shift - 1] if shift else speeds, phase_ramp, out=shifted[shift])
    np.fft.fft(shifted, out=shifted)
    spectra = np.empty((row_count, coarse_bins + 1, _PADDING_FACTOR))
    by_shift = spectra.transpose(2, 0, 1)
    by_shift[0] = np.abs(np.fft.rfft(speeds)[:, : coarse_bins + 1])
    np.abs(shifted[..., :coarse_bins], out=by_shift[1 : half + 1, :, :-1])
    np.abs(shifted[:-1, :, -coarse_bins:], out=by_shift[:half:-1, :, -2::-1])
    return spectra.reshape(row_count, -1)[:, :bin_count]


def _compute_arc_lengths(spectra: Floats, cutoff_bins: Floats) -> Floats:
    """Return minus each row's arc length, up to its last bin that reaches the threshold."""
    peak = spectra[:, :1]  # speed is non-negative, so the peak is at 0 Hz
    is_above = spectra >= MAGNITUDE_THRESHOLD * peak
    if cutoff_bins.min() < cutoff_bins.max():
        is_above &= np.arange(spectra.shape[1]) <= cutoff_bins[:, None]
    last_bin = (spectra.shape[1] - 1 - is_above[:, ::-1].argmax(axis=1)) * (peak[:, 0] > 0)
    lengths = compute_differences(spectra[:, : last_bin.max() + 1])
    lengths *= lengths
    lengths += (peak / last_bin[:, None]) ** 2
    np.sqrt(lengths, out=lengths)
    row_starts = np.arange(len(spectra)) * lengths.shape[1]
    boundaries = np.ravel([row_starts, row_starts + last_bin], "F")
    arcs = np.add.reduceat(lengths.ravel(), boundaries)[::2]
    return np.where(last_bin > 0, -arcs / peak[:, 0], np.nan)
