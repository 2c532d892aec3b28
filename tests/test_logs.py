"""A logger's file from day to day: the command bridges its gaps, and carries on where a model stopped."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from commands import noise, read_table, write_table

from adaptive import Predictor, load

LINEAR = "--hidden 0 --rule rls"
OPTIONS = f"--horizon 3 --season 24 {LINEAR}"
ROWS = np.arange(400)
LEVEL = (20 + np.sin(ROWS * np.pi / 12) + 0.1 * noise(400)).round(3)
HOURS = np.array([f"{datetime(2024, 2, 20) + timedelta(hours=k):%Y-%m-%d %H:%M}" for k in range(403)])


def write_log(name, rows, time=HOURS):
    write_table(name, **({} if time is None else {"time": time[rows]}), level=LEVEL[rows])


def forecasts(rows):
    """From the library, with NaN for the rows left out: the forecast of each row, and of the three after the last."""
    model = Predictor(horizon=3, season=24, hidden=0, rule="rls")
    issued = model.process(np.where(np.isin(ROWS, rows), LEVEL, np.nan))
    return np.r_[[np.nan] * 3, issued[:-3], model.forecast(3)][[*rows, 400, 401, 402]]


def test_rows_left_out_are_missing_samples_and_the_future_has_its_times(command):
    rows = np.delete(ROWS, [*range(100, 107), 300])
    write_log("log.csv", rows)
    report = command.report(f"predict log.csv {OPTIONS} -o out.csv --plot out.svg")
    np.testing.assert_array_equal(read_table("out.csv")["forecast"], forecasts(rows))
    assert [line.split(",")[1] for line in Path("out.csv").read_text().splitlines()[-4:]] == [*HOURS[399:]]
    assert (report["samples"], report["absent"], report["forecast_time"]) == (392, 8, HOURS[-1])
    assert "future" in (figure := Path("out.svg").read_text()) and "2024-03-07" in figure
    assert command.report(f"predict log.csv {OPTIONS} --ignore-time")["nmse_db"] > report["nmse_db"]


@pytest.mark.parametrize(
    ("time", "start"),
    [(HOURS, 250), (HOURS, 0), (HOURS, 245), (HOURS, 261), (ROWS / 2, 250), (None, 250)],
    ids=["new rows", "grown", "overlapping", "rows missed", "stopwatch", "untimed"],
)
def test_the_next_days_file_carries_on_as_one_unbroken_run(command, time, start):
    write_log("first.csv", ROWS[:250], time)
    write_log("next.csv", ROWS[start:], time)
    command(f"predict first.csv {OPTIONS} --save m.npz")
    command("predict next.csv --load m.npz -o out.csv")
    table = read_table("out.csv")
    np.testing.assert_array_equal(table["forecast"], forecasts([*ROWS[:250], *ROWS[max(start, 250) :]])[250:])
    assert table["sample"][0] == max(250 - start, 0)


def test_a_log_can_be_followed_row_by_row_even_when_nothing_is_new(command):
    write_log("log.csv", ROWS[:398])
    command(f"predict log.csv {OPTIONS} --save m.npz")
    for length, new in (398, 0), (399, 1), (400, 1), (400, 0):
        write_log("log.csv", ROWS[:length])
        assert command.report("predict log.csv --load m.npz --save m.npz -o out.csv")["samples"] == new
    np.testing.assert_array_equal(read_table("out.csv")["forecast"], forecasts(ROWS)[400:])
    assert load("m.npz").samples == 400 and HOURS[-1] in Path("out.csv").read_text()


NIGHT = np.where(ROWS < 180, LEVEL, 0)


@pytest.mark.parametrize(
    ("time", "first", "second"),
    [
        (HOURS, NIGHT, 2 * NIGHT),
        (HOURS, LEVEL, np.where(ROWS > 100, LEVEL + 1, LEVEL)),
        (ROWS / 2, np.resize(LEVEL[:50], 400), np.resize(LEVEL[:50], 400)),
    ],
    ids=["another panel", "most values differ", "a stopwatch, and a periodic series"],
)
def test_another_log_is_all_new(command, time, first, second):
    write_table("first.csv", time=time[:250], level=first[:250])
    write_table("second.csv", time=time[:400], level=second)
    command(f"predict first.csv {OPTIONS} --save m.npz")
    report = command.report("predict second.csv --load m.npz")
    assert report["samples"] == 400 and ("other values" in str(report["remarks"])) == isinstance(time[0], str)


def respelt(pattern):
    return np.array([datetime.fromisoformat(f"{hour}Z").strftime(pattern) for hour in HOURS])


@pytest.mark.parametrize(
    ("time", "first"),
    [
        (respelt("%d.%m.%y %H:%M"), LEVEL),
        (respelt("%Y%m%dT%H%M07.5"), LEVEL),
        (respelt("%Y-%m-%dT%H:%M+10:00"), LEVEL),
        (np.array([datetime.fromisoformat(f"{hour}Z").timestamp() * 1000 for hour in HOURS], int), LEVEL),
        (HOURS, [*LEVEL[:249], *[""] * 151]),
        (HOURS, [*LEVEL[:200], *[""] * 200]),
        (HOURS, np.where(ROWS < 200, LEVEL, 0)),
        (HOURS, np.where(ROWS % 4, LEVEL, 0)),
        (HOURS, LEVEL.astype(np.float32)),
        (HOURS, LEVEL.round(1)),
        ([f"{datetime.fromisoformat(hour) - timedelta(seconds=0.3)}" for hour in HOURS], LEVEL),
        ([f"{hour}+0{1 + (k > 200)}:00" for k, hour in enumerate(HOURS)], LEVEL),
    ],
    ids="day-first seconds zone Unix one-filled many-filled revised every-fourth float digits rounded summer".split(),  # noqa: SIM905
)
def test_a_log_is_never_learnt_twice(command, time, first):
    write_table("first.csv", time=time[:250], level=first[:250])
    write_log("grown.csv", ROWS[::-1])
    command(f"predict first.csv {OPTIONS} --save m.npz")
    assert command.report("predict grown.csv --load m.npz --save m.npz")["skipped"] == 250
    assert load("m.npz").samples == 400


def test_a_long_log_is_known_again_though_its_last_thousands_were_revised(command):
    level, time = noise(50_000).round(3), 1_700_000_000 + 60 * np.arange(50_000)
    write_table("first.csv", time=time[:-10], level=np.append(level[:35_000], np.zeros(14_990)))
    write_table("grown.csv", time=time, level=level)
    command(f"predict first.csv {LINEAR} --save m.npz")
    assert command.report("predict grown.csv --load m.npz")["samples"] == 10
    assert len(str(load("m.npz").provenance)) < 50_000


def test_values_written_into_a_sheet_of_dates_are_learnt_in_their_season(command):
    for name, filled in ("first.csv", 200), ("later.csv", 250):
        write_table(name, time=HOURS[:400], level=[*LEVEL[:filled], *[""] * (400 - filled)])
    command(f"predict first.csv {OPTIONS} --save m.npz")
    assert command.report("predict later.csv --load m.npz --save m.npz")["skipped"] == 200
    assert load("m.npz").samples % 24 == 400 % 24
    assert command.report("predict later.csv --load m.npz")["samples"] == 0


@pytest.mark.parametrize("seen", range(10, 22))
def test_a_log_is_resumed_anywhere_in_the_hour_that_repeats(command, seen):
    start = datetime(2023, 10, 28, 23)
    time = [f"{start + timedelta(minutes=15 * (k - 4 * (k >= 16))):%F %R}" for k in range(60)]
    write_table("first.csv", time=time[:seen], level=LEVEL[:seen])
    write_table("grown.csv", time=time, level=LEVEL[:60])
    command(f"predict first.csv {LINEAR} --save m.npz")
    assert command.report("predict grown.csv --load m.npz")["skipped"] == seen


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
@pytest.mark.parametrize(("first", "second"), [((270, 280), (270, 400)), ((0, 270), (268, 280))])
def test_a_day_whose_date_reads_two_ways_is_placed_by_the_rest_of_its_log(command, pattern, first, second):
    write_log("first.csv", ROWS[slice(*first)], respelt(pattern))
    write_log("second.csv", ROWS[slice(*second)], respelt(pattern))
    command(f"predict first.csv {OPTIONS} --save m.npz")
    report = command.report("predict second.csv --load m.npz")
    assert (report["samples"], report["absent"]) == (second[1] - first[1], 0)


def test_a_log_whose_times_cannot_be_read_is_resumed_by_their_text(command):
    time = respelt("Tag %j/%Y Stunde %H")
    write_log("log.csv", ROWS[:250], time)
    command(f"predict log.csv {LINEAR} --save m.npz")
    write_log("log.csv", ROWS, time)
    assert command.report("predict log.csv --load m.npz")["skipped"] == 250


def test_a_last_row_that_was_wrong_does_not_lose_the_place(command):
    write_log("future.csv", ROWS[:250], np.where(ROWS == 249, "2034-03-01 09:00", HOURS[:400]))
    write_table("revised.csv", time=HOURS[:250], level=[*LEVEL[:249], 0])
    for first, start, skipped in ("future.csv", 0, 249), ("revised.csv", 249, 1):
        command(f"predict {first} {LINEAR} --save m.npz")
        write_log("log.csv", ROWS[start:])
        assert command.report("predict log.csv --load m.npz")["skipped"] == skipped


def test_a_place_noted_by_the_first_release_is_found(command):
    write_log("log.csv", ROWS[:250])
    command(f"predict log.csv {OPTIONS} --save m.npz")
    model, changes = load("m.npz"), [[row - 249, LEVEL[row]] for row in range(218, 250)]
    model.provenance.place["place"] = {"time": [HOURS[249]], "changes": changes, "step": 3600.0}
    model.save("m.npz")
    write_log("log.csv", ROWS)
    write_table("other.csv", time=HOURS[:400], level=-LEVEL)
    assert [command.report(f"predict {log}.csv --load m.npz")["skipped"] for log in ("log", "other")] == [250, 0]


def test_a_model_given_other_steps_than_it_learnt_says_so(command):
    write_log("log.csv", ROWS)
    command(f"predict log.csv --every 4h {LINEAR} --save m.npz")
    assert "--every 4h" in command("predict log.csv --load m.npz")[1]
    assert command.report("predict log.csv --load m.npz --every 4h")["skipped"] == 100


@pytest.mark.parametrize("start", [0, 170, 240, 249])
def test_a_log_that_ended_at_rest_is_known_again(command, start):
    write_table("first.csv", time=HOURS[:250], level=NIGHT[:250])
    write_table("second.csv", time=HOURS[start:400], level=NIGHT[start:])
    command(f"predict first.csv {OPTIONS} --save m.npz")
    assert command.report("predict second.csv --load m.npz")["samples"] == 150


def test_a_model_saved_without_a_table_keeps_the_intervals_of_its_last_forecasts(command):
    write_log("log.csv", ROWS)
    command.report(f"predict log.csv {OPTIONS} --save m.npz")
    command("predict log.csv --load m.npz -o out.csv")
    assert np.isfinite(read_table("out.csv")["low"]).tolist() == [True] * 3


def test_rows_that_only_supplied_the_future_are_read_again_once_they_have_values(command):
    price = noise(400, seed=1)
    write_table("first.csv", time=HOURS[:253], price=price[:253], level=[*LEVEL[:250], "", "", ""])
    write_table("grown.csv", time=HOURS[:400], price=price, level=LEVEL)
    assert command.report(f"predict first.csv --known price {OPTIONS} --save m.npz")["forecast_time"] == HOURS[252]
    command("predict grown.csv --load m.npz -o rest.csv")
    command(f"predict grown.csv --known price {OPTIONS} -o whole.csv")
    np.testing.assert_array_equal(read_table("rest.csv")["forecast"], read_table("whole.csv")["forecast"][250:])


def test_a_fitted_model_keeps_its_season_across_gaps_and_knows_its_place(command):
    rows = np.delete(ROWS, range(100, 107))
    write_log("first.csv", rows[:300])
    write_log("grown.csv", rows)
    command(f"fit first.csv {OPTIONS} --save m.npz")
    assert load("m.npz").samples == 307
    assert command.report("predict grown.csv --load m.npz")["skipped"] == 300


@pytest.mark.parametrize("known", ["", "--known wind"])
@pytest.mark.parametrize("empty", [2, 6, 9])
def test_empty_rows_at_the_end_get_the_path_from_the_last_value(command, known, empty):
    wind, walk = noise(400), noise(400, seed=1).cumsum()
    write_table("log.csv", wind=wind, level=np.where(empty + ROWS < 400, walk, np.nan))
    command(f"predict log.csv --column level --horizon 6 {known} -o out.csv")
    model, ahead = Predictor(horizon=6), np.append(wind, [np.nan] * 6)[6 : 406 - empty]
    model.process(walk[:-empty], ahead if known else None)
    table, rows = read_table("out.csv")[400 - empty :], min(empty, 6)
    expected = np.array(model.forecast_with_interval(6))[:, :rows]
    np.testing.assert_array_equal([table[name][:rows] for name in ("forecast", "low", "high")], expected)


@pytest.mark.parametrize("start", [250, 261, 7])
def test_apply_finds_a_dated_files_place_in_the_season(command, start):
    write_log("first.csv", ROWS[:250])
    write_log("next.csv", ROWS[start:])
    command("predict first.csv --horizon 3 --season 24 --save m.npz")
    command("apply m.npz next.csv -o out.csv")
    model = load("m.npz")
    model.reset(start % 24)
    expected = model.process(LEVEL[start:], learn=False)[:-3]
    np.testing.assert_array_equal(read_table("out.csv")["forecast"][3:-3], expected)
    assert np.std(expected[60:] - LEVEL[start + 63 :]) < 0.15


def test_fit_chooses_a_forecasters_sizes_unless_it_is_given_one(command):
    write_log("log.csv", ROWS)
    assert "sizes on held-out data was --taps" in command("fit log.csv --column level --effort 0.1")[1]
    assert "candidates" not in command.report("fit log.csv --column level --hidden 2 --effort 0.1")["history"]


def test_the_report_gives_both_ends_of_an_interval_that_a_floor_cuts(command):
    write_table("rain.csv", rain=np.r_[np.maximum(0, noise(2000)), 0])
    assert "(90 % interval: 0 to " in command("predict rain.csv -o out.csv")[1]


def test_fit_puts_several_dated_files_in_phase(command):
    write_log("a.csv", ROWS[:200])
    write_log("b.csv", ROWS[205:])
    command("fit a.csv b.csv --column level --season 24 --horizon 3 --hidden 0 --save m.npz")
    assert load("m.npz").position % 24 == 400 % 24
