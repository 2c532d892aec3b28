import numpy as np
import pytest

from streams import TappedDelayLine


def test_a_row_is_newest_first_and_starts_at_zero():
    line = TappedDelayLine(taps=3, delay=1)
    assert [line.push(x).tolist() for x in (1, 2, 3, 4)] == [[0, 0, 0], [1, 0, 0], [2, 1, 0], [3, 2, 1]]
    line.reset()
    assert not line.push(5).any()


def test_a_row_holds_one_channel_after_another():
    assert TappedDelayLine([0, 2]).process([[1, 10], [2, 20], [3, 30]])[-1].tolist() == [3, 1, 30, 10]


@pytest.mark.parametrize("seed", range(10))
def test_blocks_and_pushes_give_the_lagged_samples(seed):
    random = np.random.default_rng(seed)
    lags, delay, x = random.permutation(30)[:4], int(random.integers(5)), random.standard_normal((80, 2))
    expected = [[x[k - lag, c] if k >= lag else 0 for c in range(2) for lag in lags + delay] for k in range(80)]
    line, rows = TappedDelayLine(lags, delay), []
    for block in np.split(x, np.sort(random.integers(0, 80, 8))):
        rows.extend(line.process(block) if random.random() < 0.5 else [line.push(sample) for sample in block])
    assert np.array_equal(rows, expected)
