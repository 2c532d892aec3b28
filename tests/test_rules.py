"""The linear rules against padasip, and against signals that wind RLS up."""

import numpy as np
import padasip
import pytest

from adaptive import LMS, NLMS, RLS, Identifier
from streams import TappedDelayLine

TEXTBOOK = {"hidden": 0, "scale": False, "bias": False}


@pytest.mark.parametrize("taps", [1, 8, 21])
@pytest.mark.parametrize(
    ("rule", "peer", "mu"),
    [
        (LMS(rate=0.02), padasip.filters.FilterLMS, 0.02),
        (NLMS(rate=0.7), padasip.filters.FilterNLMS, 0.7),
        (RLS(forgetting=0.99), padasip.filters.FilterRLS, 0.99),
    ],
)
def test_the_textbook_filters_agree_with_padasip(rule, peer, mu, taps):
    x, noise = np.random.default_rng(0).standard_normal((2, 500))
    y = np.convolve(x, [0.5, -0.3, 0.1])[:500] + 0.1 * noise
    theirs, ours = peer(taps, mu=mu, w="zeros"), Identifier(taps, rule=rule, **TEXTBOOK)
    assert ours.process(x, y) == pytest.approx(theirs.run(y, TappedDelayLine(taps).process(x))[0], abs=1e-8)
    assert ours.network.linear == pytest.approx(theirs.w, abs=1e-8)


@pytest.mark.parametrize("options", [TEXTBOOK, {"hidden": 0}])
@pytest.mark.parametrize("dull", [np.zeros(80_000), np.ones(80_000), np.sin(0.3 * np.arange(80_000))])
def test_rls_finds_the_taps_after_a_long_dull_stretch(dull, options):
    x = np.r_[dull, np.random.default_rng(0).standard_normal(3000)]
    model = Identifier(4, rule=RLS(forgetting=0.99), **options)
    assert np.isfinite(model.process(x, np.convolve(x, [0.5, -0.3])[: x.size])).all()
    assert model.network.linear == pytest.approx([0.5, -0.3, 0, 0], abs=1e-6)


@pytest.mark.parametrize("rule", ["kalman", "lms", "nlms", "rls"])
def test_the_second_after_silence_is_as_good_as_the_one_before(rule):
    x, noise = np.random.default_rng(0).standard_normal((2, 24_000))
    x[8000:16_000] = noise[8000:16_000] = 0
    y = np.convolve(x, [0.5, -0.3])[: x.size] + 0.01 * noise
    error = Identifier(4, rule=rule).process(x, y) - y
    assert np.mean(error[16_000:] ** 2) < 1.2 * np.mean(error[:8000] ** 2)


def test_scaled_rls_is_least_squares_although_the_level_grows():
    x, noise = np.random.default_rng(0).standard_normal((2, 6000))
    x = x * np.geomspace(1, 30, 6000) + 5
    rows = TappedDelayLine(3).process(x)
    y = rows @ [0.5, -0.3, 0.2] + 2 + noise
    model = Identifier(3, hidden=0, rule=RLS(forgetting=1.0))
    model.process(x, y)
    expected = np.linalg.lstsq(np.c_[rows, np.ones(6000)], y)[0]
    assert model.network.linear == pytest.approx(expected[:3], abs=1e-4)
