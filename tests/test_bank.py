import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from adaptive import LMS, Bank, Identifier, Network, Predictor, load


def plants(samples, members, seed=0):
    """Each member has a plant and units of its own."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((samples, members))
    y = np.tanh(x * rng.uniform(0.5, 2, members) + 0.5 * np.roll(x, 1, axis=0))
    return x, y * 10.0 ** rng.integers(-3, 4, members) + rng.uniform(-50, 50, members)


def alone(model, call, *blocks):
    """What lone copies of the model give, each on its own column."""
    columns = range(blocks[0].shape[1])
    return np.stack([call(copy.deepcopy(model), *(block[:, i] for block in blocks)) for i in columns], axis=1)


@pytest.mark.parametrize("rule", ["lms", "kalman"])
def test_each_identifier_gives_the_bits_of_a_lone_model(rule):
    x, y = plants(400, 7)
    model = Identifier(3, (3, 2), 2, rule)
    assert_array_equal(Bank(model, 7).process(x, y), alone(model, Identifier.process, x, y))
    assert model.samples == 0


@pytest.mark.parametrize("rule", ["lms", "kalman"])
def test_each_predictor_gives_the_bits_of_a_lone_model(rule):
    _, y = plants(400, 7)
    model = Predictor(4, 3, 3, rule)
    assert_array_equal(Bank(model, 7).process(y), alone(model, Predictor.process, y))


def test_ticks_and_blocks_of_any_size_agree_in_a_bank_large_enough_for_threads():
    x, y = plants(150, 1001)
    model = Identifier(4, 3, rule="rls")
    whole, bank = Bank(model, 1001).process(x, y), Bank(model, 1001)
    ticks = [bank.step(x[k], y[k]) for k in range(100)]
    blocks = [bank.process(x[a:b], y[a:b]) for a, b in [(100, 100), (100, 107), (107, 150)]]
    assert_array_equal(np.vstack(ticks + blocks), whole)
    some = [0, 499, 500, 1000]
    assert_array_equal(whole[:, some], alone(model, Identifier.process, x[:, some], y[:, some]))


def test_a_gap_in_one_member_touches_no_other():
    _, y = plants(300, 3)
    gapped = y.copy()
    gapped[100:110, 1], gapped[200, 1] = np.nan, np.inf
    model = Predictor(4, 3, 3, "lms")
    bank = Bank(model, 3)
    forecasts = bank.process(gapped)
    assert_array_equal(forecasts[:, ::2], Bank(model, 3).process(y)[:, ::2])
    assert np.isfinite(forecasts).all()
    assert (bank.samples, bank.missing, bank[1].missing, bank[0].missing) == (300, 11, 11, 0)


@pytest.mark.parametrize("channels", [(), (2,)])
def test_a_read_that_failed_may_be_none_for_a_member_or_for_the_whole_tick(channels):
    readings = np.random.default_rng(0).standard_normal((4, 3, *channels))
    ticks = [[None, *readings[0, 1:]], readings[1], None, [*readings[3, :2], None]]
    readings[0, 0] = readings[2] = readings[3, 2] = np.nan
    bank, expected = (Bank(Predictor(4, 3, 3, "rls"), 3) for _ in range(2))
    assert_array_equal([bank.step(tick) for tick in ticks], expected.process(readings))
    assert bank.process([]).shape == (0, 3, *channels)


def test_members_of_a_trained_model_go_on_frozen_or_in_a_free_run():
    x, y = plants(600, 3)
    model = Identifier(4, 3, 1, "rls")
    model.process(x[:, 0], y[:, 0])
    y = np.repeat(y[:, :1], 3, axis=1)
    frozen = alone(model, lambda lone, x, y: lone.process(x, y, learn=False), x, y)
    assert_array_equal(Bank(model, 3).process(x, y, learn=False), frozen)
    assert_array_equal(Bank(model, 3).process(x), alone(model, Identifier.process, x))


def test_members_may_have_several_channels():
    x, y = (block.reshape(200, 3, -1) for block in plants(200, 9))
    y, model = y[..., :2], Identifier(3, 2, rule="rls")
    bank = Bank(model, 3)
    assert_array_equal(bank.process(x, y), alone(model, Identifier.process, x, y))
    assert bank.step(x[0], y[0]).shape == bank.step(x[0]).shape == (3, 2)


@pytest.mark.parametrize("shared", [False, True])
def test_seasons_known_inputs_intervals_and_forecasts_match_lone_models(shared):
    known, y = plants(310, 3)
    given = known[:, 0] if shared else known
    model = Predictor(4, 2, 3, "rls", season=7)
    bank = Bank(model, 3)
    bank.step(y[0], known=given[0])
    results = bank.process_with_interval(y[1:300], 0.8, given[1:300])
    for member in range(3):
        lone, own = copy.deepcopy(model), known[:, 0 if shared else member]
        expected = lone.process_with_interval(y[:300, member], 0.8, own[:300])
        assert_array_equal(np.array(results)[..., member], np.array(expected)[:, 1:])
        assert_array_equal(np.array(bank.interval(0.5))[:, member], lone.interval(0.5))
        assert_array_equal(bank.forecast(12, given[300:])[:, member], lone.forecast(12, own[300:]))


def test_reset_empties_every_line_as_in_a_lone_model():
    x, y = plants(200, 3)

    def twice(model, x, y):
        model.process(x, y)
        model.reset()
        return model.process(x, y)

    model = Identifier(4, 3, 1, "rls")
    assert_array_equal(twice(Bank(model, 3), x, y), alone(model, twice, x, y))


def test_a_member_handed_out_goes_on_alone_and_leaves_the_bank_as_it_was():
    _, y = plants(300, 3)
    bank = Bank(Predictor(4, 3, 3, "lms"), 3)
    bank.process(y[:200])
    ahead = np.column_stack([member.process(y[200:, i]) for i, member in enumerate(bank)])
    assert_array_equal(bank[-1].process(y[200:, 2]), ahead[:, 2])
    assert_array_equal(bank.process(y[200:]), ahead)


@pytest.mark.parametrize("seen", [0, 203])
@pytest.mark.parametrize("rule", ["lms", "kalman"])
def test_a_saved_pickled_or_copied_bank_resumes_exactly(tmp_path, rule, seen):
    _, y = plants(300, 4)
    bank = Bank(Predictor(4, 3, 3, rule), 4)
    bank.process(y[:seen])
    bank.notes["site"] = "north"
    bank.save(tmp_path / "bank.npz")
    clones = [load(tmp_path / "bank.npz"), pickle.loads(pickle.dumps(bank)), copy.deepcopy(bank)]
    expected = bank.process(y[seen:])
    for clone in clones:
        assert_array_equal(clone.process(y[seen:]), expected)
        assert clone.notes == {"site": "north"}


def test_a_diverging_member_is_named_and_harms_no_other():
    x = np.random.default_rng(0).standard_normal((500, 3)) * [1, 100, 1]
    model = Identifier(4, 0, rule=LMS(rate=0.05), scale=False, bias=False)
    bank = Bank(model, 3)
    with pytest.raises(ArithmeticError, match=r"\[1\].*diverged") as caught:
        bank.process(x, 0.5 * x)
    assert caught.value.members == [1]
    assert_array_equal(caught.value.result[:, ::2], alone(model, Identifier.process, x[:, ::2], 0.5 * x[:, ::2]))
    assert np.isnan(caught.value.result[-1, 1])
    assert [member.samples for member in bank] == [500] * 3
    calm = x / [1, 100, 1]
    assert bank.process(calm, 0.5 * calm)[-1] == pytest.approx(0.5 * calm[-1], abs=1e-3)


def tick_through(seed):
    x, y = plants(60, 600, seed)
    bank = Bank(Identifier(4, 3, rule="rls"), 600)
    return np.array([bank.step(*tick) for tick in zip(x, y, strict=True)])


def test_banks_run_in_several_threads_at_once():
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(list(pool.map(tick_through, range(3))), [tick_through(seed) for seed in range(3)])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_bank_runs_in_a_process_forked_after_its_threads_began():
    expected = tick_through(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(tick_through, (0,)).get(60), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Bank(Network(3), 2), "Identifier or a Predictor"),
        (lambda: Bank(Predictor(), 0), "number of members"),
        (lambda: Bank(Predictor(), 10**9), "GB of memory"),
        (lambda: Bank(Predictor(), 3).step([1, 2]), r"\(3,\)"),
        (lambda: Bank(Predictor(), 3).process(np.zeros(3)), r"\(samples, 3\)"),
        (lambda: Bank(Predictor(), 3).process(np.zeros((3, 50))), "transpose"),
        (lambda: Bank(Predictor(), 3).process(np.zeros((5, 3)), known=np.zeros(4)), "known must have"),
        (lambda: Bank(Predictor(), 3).step([1, 2, 3], known=(20, 1)), r"share are \(1, inputs\)"),
        (lambda: Bank(Predictor(), 3).forecast(4), "nothing to forecast from"),
        (lambda: Bank(Identifier(), 3).process(np.zeros((5, 3)), np.zeros((4, 3))), "same length"),
        (lambda: Bank(Identifier(), 3).forecast(4), "bank of predictors"),
    ],
)
def test_bad_input_is_refused_with_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
