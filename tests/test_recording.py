"""Keeping two streams in step, finding their delay, and measuring an error as it flows."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import lfilter, welch

from streams.alignment import bulk_delay, shift_for
from streams.meters import ErrorMeter, Trace
from streams.recording import Recording
from streams.source import ArraySource


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def in_pieces(length, seed):
    edges = np.unique([0, length, *np.random.default_rng(seed).integers(0, length, 12)])
    return [slice(start, stop) for start, stop in pairwise(edges)]


@pytest.mark.parametrize("advance", [0, 1, 40_000])
def test_sources_with_different_block_edges_stay_in_step(advance):
    x, y = noise(70_000, 3), noise(70_000, 1, seed=1)
    recording = Recording(ArraySource("y", y, ["y"]), [0], [0, 1, 2], ArraySource("x", x, list("abc")), advance=advance)
    pairs = list(recording.pairs())
    np.testing.assert_array_equal(np.vstack([pair.y for pair in pairs]), y)
    np.testing.assert_array_equal(np.vstack([pair.x for pair in pairs if not pair.padded]), x[advance:])


def test_different_lengths_are_refused_with_both_unless_trimmed():
    x, y = ArraySource("x", noise(100), ["x"]), ArraySource("y", noise(90), ["y"])
    with pytest.raises(ValueError, match="x has 100 samples but y has 90"):
        Recording(y, [0], [0], x)
    assert sum(map(len, Recording(y, [0], [0], x, trim=True).pairs())) == 90


@pytest.mark.parametrize("lag", [-1500, -1, 0, 7, 2000])
@pytest.mark.parametrize("colour", [0.0, 0.98])
def test_a_planted_delay_is_found_through_colour_distortion_offsets_and_gaps(lag, colour):
    source = lfilter([1], [1, -colour], noise(16_000))
    x, y = (
        source[2000:14_000] + 1e6,
        np.tanh(source[2000 - lag :][:12_000] / source.std()) + 0.1 * noise(12_000, seed=1),
    )
    y[500], x[9000] = np.nan, 1e12
    assert bulk_delay(x, y) == lag


def test_unrelated_signals_tones_and_silence_are_left_alone():
    time = np.arange(8000)
    pairs = [(noise(n, seed=n), noise(n, seed=n + 1)) for n in (10, 100, 1000, 8000)]
    pairs += [(noise(8000).cumsum(), noise(8000, seed=1).cumsum()), (0 * time, 0 * time)]
    for seed in range(20):
        step, phase, level = np.random.default_rng(seed).uniform((0.01, 0, -6), (1, 6, 0))
        pairs.append((np.sin(step * time), np.sin(step * time + phase) + 10**level * noise(8000, seed=seed)))
    assert [shift_for(bulk_delay(x, y, reach=16), 16) for x, y in pairs] == [0] * len(pairs)


def test_a_shift_leaves_a_causal_margin_and_is_made_only_when_needed():
    assert [shift_for(lag, 64) for lag in (None, 0, 40, 60, 2000, -1)] == [0, 0, 0, 44, 1984, -17]


@pytest.mark.parametrize(("length", "announced"), [(7, True), (1001, False), (60_001, False), (123_457, True)])
def test_scores_are_exactly_those_of_the_second_half(length, announced):
    target = 1e9 + noise(length, 1)
    estimate = target + noise(length, 1, seed=1) * np.linspace(1, 0.1, length)[:, None]
    target[-2] = np.nan
    meter = ErrorMeter(1, length if announced else None)
    for rows in in_pieces(length, seed=length):
        meter.add(target[rows], {"model": estimate[rows]})
    score, half = meter.scores()["model"], slice(length // 2, None)
    error = np.abs(target - estimate)[half]
    assert meter.scored_from == length // 2
    assert score.nmse_db == pytest.approx(10 * np.log10(np.nanmean(error**2) / np.nanvar(target[half] - 1e9)))
    assert (score.rms[0], score.worst[0]) == pytest.approx((np.sqrt(np.nanmean(error**2)), np.nanmax(error)))
    assert score.percent[0] == pytest.approx(100 * np.nanmean(error / target[half]))


def test_an_endless_stream_is_scored_from_very_near_its_middle():
    meter, block = ErrorMeter(1), noise(33_333, 1)
    for _ in range(31):
        meter.add(block, {"model": 0.9 * block})
    assert meter.scored_from == pytest.approx(meter.samples / 2, rel=1e-4)
    assert meter.scores()["model"].nmse_db == pytest.approx(-20, abs=0.01)


def test_a_constant_target_has_no_relative_error():
    meter = ErrorMeter(1, 1000)
    meter.add(np.repeat([[3.0], [0.1]], [100, 900], axis=0), {"model": np.zeros((1000, 1))})
    assert np.isnan(meter.scores()["model"].nmse_db)


def test_a_trace_keeps_the_peaks_and_agrees_with_welch():
    signal, trace = lfilter([1], [1, -0.9], noise(50_000)), Trace(1, 50_000)
    for rows in in_pieces(50_000, seed=0):
        trace.add(signal[None, rows])
    _, low, high = trace.envelope()
    assert (low.min(), high.max()) == (signal.min(), signal.max())
    np.testing.assert_allclose(trace.spectra()[1][0, 1:-1], welch(signal[25_000:], nperseg=1024)[1][1:-1], rtol=0.02)
