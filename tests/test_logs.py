"""A logger's file from day to day: gaps in its time, the times past its end, and carrying on where a model stopped."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from commands import noise, read_table, write_table

from adaptive import Predictor, load
from streams.clock import Clock

LINEAR = "--hidden 0 --rule rls"
OPTIONS = f"--horizon 3 --season 24 {LINEAR}"
ROWS = np.arange(400)
LEVEL = (20 + np.sin(ROWS * np.pi / 12) + 0.1 * noise(400)).round(3)
HOURS = np.array([f"{datetime(2024, 2, 20) + timedelta(hours=k):%Y-%m-%d %H:%M}" for k in range(403)])


def spelt(pattern, steps, start=datetime(2024, 1, 1, 20), step=timedelta(minutes=10)):
    return [(start + k * step).strftime(pattern).split("|") for k in steps]


def gaps(clock, times):
    return clock.gaps(pa.table(list(zip(*times, strict=True)), names=list(map(str, range(len(times[0]))))))


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.250Z",
        "%Y-%m-%dT%H:%M:%S+02:00",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y %H:%M",
        "%d.%m.%Y|%H:%M:%S",
        "%d %b %Y %H:%M",
        "%s",
        "%s,50",
    ],
)
def test_gaps_are_found_and_later_times_are_spelt_as_the_file_spells_them(pattern):
    clock, times = Clock(season=144), spelt(pattern, [*range(30), *range(33, 60), *range(61, 70)])
    assert [gaps(clock, times[:57]), gaps(clock, times[57:])] == [{30: 3}, {0: 1}]
    assert clock.after(times[-1], range(1, 201)) == spelt(pattern, range(70, 270))


@pytest.mark.parametrize(
    ("times", "later"),
    [
        ("2023-10 2023-11 2023-12", "2024-01 2024-02"),
        ("2023-10-31 2023-11-30 2023-12-31", "2024-01-31 2024-02-29"),
        ("01/04/2023 01/07/2023 01/10/2023 01/01/2024", "01/04/2024 01/07/2024"),
        ("2006 2007 2008", "2009 2010"),
        ("0.8 0.9 1", "1.1 1.2"),
        ("23:30 23:40 23:50 00:00", "00:10 00:20"),
    ],
)
def test_later_times_follow_the_calendar_or_the_numbers(times, later):
    clock, rows = Clock(), [[time] for time in times.split()]
    assert gaps(clock, rows) == {}
    assert clock.after(rows[-1], [1, 2]) == [[time] for time in later.split()]


def test_a_date_that_may_be_either_way_round_is_not_guessed():
    clock, times = Clock(), spelt("%d/%m/%Y %H:%M", range(23), start=datetime(2024, 3, 1, 20))
    gaps(clock, times)
    assert clock.after(times[-1], [1, 2]) == [["01/03/2024 23:50"], [""]]


@pytest.mark.parametrize(
    "times",
    [
        [[f"202403{day}"] for day in (29, 30, 31)],
        [[str(k)] for k in (1, 2, 3, 5, 6, 7, 8)],
        spelt("%Y-%m-%d %H:%M", [k for k in range(700) if k % 144 < 48]),
    ],
    ids=["compact dates", "uneven numbers", "office hours"],
)
def test_later_times_that_cannot_be_told_are_empty(times):
    clock = Clock()
    gaps(clock, times)
    assert clock.after(times[-1], [1]) == [[""]]


@pytest.mark.parametrize(
    ("season", "steps"),
    [
        (0, [*range(50), *range(60, 100)]),
        (48, [k for k in range(1000) if k % 144 < 48]),
        (42, [k for k in range(1000) if k % 144 < 18 or 24 <= k % 144 < 48]),
        (144, [k for k in range(3000) if k % 1008 < 720]),
        (144, [*range(50), 50.7, *range(51, 100)]),
        (144, np.arange(500) + np.random.default_rng(0).uniform(-0.3, 0.3, 500)),
        (144, [*range(50), *[-1e6] * 3, *range(53, 100), 1e6, *range(101, 150)]),
        (144, [*range(50), *range(44, 100), *range(106, 200)]),
    ],
    ids=[
        "no season",
        "office hours",
        "lunch",
        "weekdays",
        "late row",
        "jitter",
        "glitches",
        "summer time ends, starts",
    ],
)
def test_timetables_and_stray_times_are_not_gaps(season, steps):
    assert gaps(Clock(season), spelt("%Y-%m-%d %H:%M:%S", steps)) == {}


def test_every_row_of_a_ragged_log_keeps_its_place_in_the_season():
    generator = np.random.default_rng(0)
    slots = np.r_[0, generator.choice([1, 1, 1, 1, 2, 7, 300, 10**5], 2000).cumsum()]
    clock, times, found = Clock(144), spelt("%Y-%m-%d %H:%M:%S", slots.tolist()), np.zeros(2001, int)
    gaps(clock, spelt("%Y-%m-%d %H:%M:%S", range(-144, 0)))
    for start in range(0, 2001, 4):
        for row, length in gaps(clock, times[start : start + 4]).items():
            found[start + row] = length
    assert found.max() < 144 and not ((np.arange(2001) + found.cumsum() - slots) % 144).any()


def write_log(name, rows, time=HOURS):
    write_table(name, **({} if time is None else {"time": time[rows]}), level=LEVEL[rows])


def forecasts(rows):
    """From the library, with NaN for the rows left out: the forecast of each row, and of the three after the last."""
    issued = Predictor(horizon=3, season=24, hidden=0, rule="rls").process(np.where(np.isin(ROWS, rows), LEVEL, np.nan))
    return np.append([np.nan] * 3, issued)[[*rows, 400, 401, 402]]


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
        (HOURS, [*LEVEL[:200], *[""] * 200], LEVEL),
        (HOURS, [*LEVEL[:249], *[""] * 151], LEVEL),
        (ROWS / 2, np.resize(LEVEL[:50], 400), np.resize(LEVEL[:50], 400)),
    ],
    ids=["another panel", "dates filled in ahead", "one value filled in", "a stopwatch, and a periodic series"],
)
def test_no_row_is_skipped_unless_it_was_surely_seen(command, time, first, second):
    write_table("first.csv", time=time[:250], level=first[:250])
    write_table("second.csv", time=time[:400], level=second)
    command(f"predict first.csv {OPTIONS} --save m.npz")
    report = command.report("predict second.csv --load m.npz")
    assert report["samples"] == 400 and ("other values" in str(report["remarks"])) == isinstance(time[0], str)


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
