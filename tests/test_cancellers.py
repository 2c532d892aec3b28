"""The contract of test_contract.py, for the two cancellers, whose output is the clean signal."""

import copy
import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
from commands import decibels, noise
from scipy.signal import oaconvolve

from adaptive import EchoCanceller, HumCanceller, load
from streams import sounds

RATE = 8000


class Case:
    """`signals` ends with the one to be cleaned, which holds `wanted` 40 dB below what should go."""

    def __init__(self, kind, seconds):
        self.kind, count = kind, int(seconds * RATE)
        self.wanted = 0.01 * noise(count, seed=1)
        if kind is EchoCanceller:
            far = noise(count)
            self.signals = [far, oaconvolve(far, sounds.room(RATE, 0.002, 0.05))[:count] + self.wanted]
        else:
            self.signals = [sounds.hum(seconds, RATE) + self.wanted]

    def new(self):
        return self.kind(RATE)

    def cut(self, start=None, stop=None):
        return [signal[start:stop] for signal in self.signals]

    def left_db(self, out):
        """What is left of the unwanted part in the last second, offset aside."""
        left = (out - self.wanted)[-RATE:]
        return decibels(left - left.mean(), self.signals[-1][-RATE:])

    def make_eventful(self):
        for signal in self.signals:
            signal[2000], signal[3000] = np.nan, 1e12
            signal[6000:] *= 30


@pytest.fixture(params=[EchoCanceller, HumCanceller])
def kind(request):
    return request.param


def test_an_output_never_depends_on_a_later_sample(kind):
    case = Case(kind, 1)
    expected = case.new().process(*case.signals)
    for signal in case.signals:
        signal[5003:] = 50 * noise(RATE - 5003, seed=2)
    assert np.array_equal(case.new().process(*case.signals)[:5003], expected[:5003])


def test_steps_blocks_and_one_call_give_the_same_bits(kind):
    case = Case(kind, 1)
    case.make_eventful()
    expected, singly, in_blocks = case.new().process(*case.signals), case.new(), case.new()
    assert np.array_equal([singly.step(*frame) for frame in zip(*case.signals, strict=True)], expected)
    edges = np.sort(np.r_[0, 0, 7, 7, RATE, np.random.default_rng(0).integers(0, RATE, 60)])
    blocks = [in_blocks.process(*case.cut(*span)) for span in itertools.pairwise(edges)]
    assert np.array_equal(np.concatenate(blocks), expected)


@pytest.mark.parametrize("at", [0, 2, 4503])
def test_a_saved_copied_or_pickled_canceller_resumes_exactly(kind, at, tmp_path):
    case = Case(kind, 1)
    case.make_eventful()
    expected, model = case.new().process(*case.signals)[at:], case.new()
    model.process(*case.cut(stop=at))
    model.save(tmp_path / "model.npz")
    for clone in [load(tmp_path / "model.npz"), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model]:
        assert np.array_equal(clone.process(*case.cut(at)), expected)


@pytest.mark.parametrize(("gain", "offset"), [(1e-4, 0), (32768, 0), (1, 1000), (1, 1e9), (1e-30, 0), (1e30, 0)])
def test_units_do_not_matter_and_an_offset_is_kept(kind, gain, offset):
    case = Case(kind, 3)
    expected = case.new().process(*case.signals)
    out = (case.new().process(*(gain * signal + offset for signal in case.signals)) - offset) / gain
    assert case.left_db(out) == pytest.approx(case.left_db(expected), abs=0.3)
    assert abs(out.mean()) < 0.01


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_missing_samples_are_counted_and_do_no_harm(kind, value):
    for channel in range(len(Case(kind, 1).signals)):
        case = Case(kind, 4)
        case.signals[channel][[0, 1, 1500, *range(20_000, 21_000)]] = value
        model = case.new()
        out = model.process(*case.signals)
        assert np.isfinite(out).all()
        assert (model.missing, model.samples) == (1003, 4 * RATE)
        assert case.left_db(out) < -30


def test_frequent_gaps_do_not_stop_it_learning(kind):
    case = Case(kind, 4)
    case.signals[-1][: 3 * RATE : 13] = np.nan
    model = case.new()
    start = model.process(*case.cut(stop=3 * RATE))
    assert case.left_db(np.r_[start, model.process(*case.cut(3 * RATE), learn=False)]) < -25


DISTURBANCES = {
    "silence": lambda signal: 0 * signal,
    "near-silence": lambda signal: 1e-5 * signal,
    "rounding noise": lambda signal: 1e-17 * signal,
    "constant": lambda signal: 0 * signal + 3,
    "tone": lambda signal: np.sin(0.1 * np.arange(signal.size)),
    "spike": lambda signal: np.where(np.arange(signal.size) == 11_000, 1e7, signal),
    "huge": lambda signal: np.where(np.arange(signal.size) % 5000 == 0, 1e100, signal),
    "burst": lambda signal: np.where(np.arange(signal.size) < 100, -9999, signal),
}


@pytest.mark.parametrize("start", [0, RATE])
@pytest.mark.parametrize("disturbance", DISTURBANCES)
def test_hard_signals_leave_it_working(kind, disturbance, start):
    for struck in {0, -1, None} if kind is EchoCanceller else {0}:
        case = Case(kind, 7)
        for signal in case.signals if struck is None else [case.signals[struck]]:
            signal[start : start + 12_000] = DISTURBANCES[disturbance](signal[start : start + 12_000])
        out = case.new().process(*case.signals)
        assert np.isfinite(out).all()
        assert case.left_db(out) < -25, struck


@pytest.mark.parametrize(("gain", "offset"), [(1e3, 0), (1e-3, 0), (1e12, 0), (1, 1e4)])
def test_a_step_in_level_leaves_it_working(kind, gain, offset):
    case = Case(kind, 6)
    for signal in case.signals:
        signal[RATE:] = gain * signal[RATE:] + offset
    case.wanted *= gain
    assert case.left_db(case.new().process(*case.signals)) < -25


def test_a_frozen_canceller_learns_nothing(kind):
    case = Case(kind, 2)
    assert np.allclose(case.new().process(*case.signals, learn=False)[RATE:], case.signals[-1][RATE:])


def test_reset_keeps_what_was_learnt(kind):
    case = Case(kind, 3)
    model = case.new()
    model.process(*case.signals)
    model.reset()
    case.signals, case.wanted = case.cut(777, 777 + 2 * RATE), case.wanted[777 : 777 + 2 * RATE]
    assert case.left_db(model.process(*case.signals, learn=False)) < -30


def test_after_a_rehearsal_the_start_is_clean_too(kind):
    case = Case(kind, 3)
    model = case.new()
    model.rehearse(*case.signals)
    assert decibels((model.process(*case.signals) - case.wanted)[: RATE // 4], case.signals[-1]) < -22


def test_each_channel_is_cleaned_as_if_alone(kind):
    case = Case(kind, 1)
    *references, signal = case.signals
    both, model = np.c_[signal, np.roll(signal, 9)], case.new()
    out = np.vstack(
        [model.process(*case.cut(stop=-1)[:-1], both[:-1]), model.step(*(x[-1] for x in references), both[-1])]
    )
    assert np.array_equal(out.T, [case.new().process(*references, channel) for channel in both.T])
    with pytest.raises(ValueError, match=r"\(samples, 2\)"):
        model.process(*case.signals)


def test_memory_does_not_grow_with_the_stream(kind):
    case = Case(kind, 0.1)
    model = case.new()
    model.process(*case.signals)
    tracemalloc.start()
    for _ in range(40):
        model.process(*case.signals)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 20_000 and peak < 100_000
