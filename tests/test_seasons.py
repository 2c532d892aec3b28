"""A dated table gets the seasons that were planted in it, and no others."""

import json
from pathlib import Path

import numpy as np
import pytest
from commands import noise, start, write_table

import adaptive
from streams.opening import open_source
from streams.recording import Recording
from streams.seasons import find_seasons

HOUR, DAY = 3600, 86_400
WEEK, YEAR = 7 * DAY, 365.25 * DAY
MONDAY = np.datetime64("2018-01-01T00:00:00")
LINEAR = "--hidden 0 --rule rls"

pytestmark = pytest.mark.usefixtures("command")  # for its empty folder


def steps(step, span):
    return np.arange(0, span, step)


def months(step, count):
    return ((np.datetime64("2018-01") + step * np.arange(count)).astype("M8[s]") - MONDAY).astype(int)


def waves(seconds, *cycles):
    return 10 + sum(np.sin(2 * np.pi * seconds / cycle) for cycle in cycles) + 0.1 * noise(len(seconds))


def write(seconds, name="a.csv", **columns):
    write_table(name, time=np.datetime_as_string(MONDAY + np.rint(seconds).astype(int)), **columns)


def found(seconds, values):
    write(seconds, y=values)
    with open_source("a.csv") as source:
        return list(find_seasons(Recording(source, source.signals)).values())


HOURS, DAYS = steps(HOUR, 8 * WEEK), steps(DAY, 5 * YEAR)


@pytest.mark.parametrize(
    ("seconds", "cycles", "rows"),
    [
        (steps(10, 4 * DAY), [DAY], [8640]),
        (steps(300, 4 * WEEK), [DAY, WEEK], [288, 2016]),
        (HOURS, [DAY, WEEK], [24, 168]),
        (HOURS, [DAY], [24]),
        (HOURS, [WEEK], [168]),
        (DAYS, [WEEK, YEAR], [7, 365]),
        (DAYS, [WEEK], [7]),
        (steps(WEEK, 5 * YEAR), [YEAR], [52]),
        (months(1, 60), [YEAR], [12]),
        (months(3, 32), [YEAR], [4]),
        (steps(HOUR, 3 * WEEK), [DAY, WEEK], [24]),  # too few weeks
        (steps(HOUR, 3 * DAY), [DAY], []),
        (steps(6 * HOUR, 5 * YEAR), [DAY, YEAR], [4]),  # a year is too long for steps of hours
        (steps(5 * HOUR, YEAR), [DAY], []),  # 4.8 rows
        (steps(7 * HOUR, YEAR), [WEEK], [24]),
        (HOURS[:1], [DAY], []),
    ],
)
def test_a_cycle_is_counted_in_rows(seconds, cycles, rows):
    assert found(seconds, waves(seconds, *cycles)) == rows


@pytest.mark.parametrize("seconds", [HOURS[:100], HOURS, DAYS, months(1, 48)])
def test_no_season_is_found_where_there_is_none(seconds):
    count = np.arange(len(seconds))
    series = [0 * count, 0.1 * count, count**2, np.exp(5 * count / len(count))]
    for white in noise(5, len(count)):
        series += [white, white.cumsum(), white.cumsum().cumsum(), (white > 1.5).cumsum()]
    assert not any(found(seconds, values) for values in series)


def test_a_cycle_shows_through_a_trend_a_running_total_and_bad_values():
    values, chance = waves(HOURS, DAY), np.random.default_rng(1).random(len(HOURS))
    assert found(HOURS, values + np.arange(len(HOURS))) == [24]
    assert found(HOURS, values.cumsum()) == [24]
    assert found(HOURS, np.where(chance < 0.4, np.nan, values)) == [24]
    assert found(HOURS, np.where(chance < 0.03, -9999, values)) == [24]
    assert found(HOURS, np.where(HOURS == 30 * HOUR, 1e30, values)) == [24]


def test_a_faint_cycle_shows_at_fine_steps():
    seconds = steps(60, WEEK)
    assert found(seconds, waves(seconds, DAY) + 3 * noise(len(seconds), seed=1)) == [1440]


def test_jitter_and_outages_change_no_count():
    seconds, random = steps(300, 5 * WEEK), np.random.default_rng(1)
    kept = (random.random(len(seconds)) > 0.1) & (np.abs(seconds - 9 * DAY) > 1.3 * DAY)
    seconds = seconds[kept] + random.uniform(-20, 20, kept.sum())
    assert found(seconds, waves(seconds, DAY, WEEK)) == [288, 2016]


def test_irregular_events_have_no_season():
    seconds = np.random.default_rng(1).exponential(HOUR, 3000).cumsum()
    assert found(seconds, waves(seconds, DAY, WEEK)) == []


def test_the_year_is_left_out_if_it_would_stop_gaps_in_the_week_from_being_bridged():
    seconds = np.delete(DAYS, [30, 31, 32])
    assert found(seconds, waves(seconds, WEEK, YEAR)) == [7]


@pytest.mark.parametrize(
    ("opens", "closes", "days", "rows"),
    [
        (0, 1, 5, [5]),
        (9, 17, 5, [8, 40]),
        (9, 21, 7, [12, 84]),
        (0, 24, 5, [24, 120]),
        (9, 13, 6, [4]),  # a week of 24 hourly rows would be bridged as a day
    ],
)
def test_a_timetable_has_its_own_counts_and_no_gaps(command, opens, closes, days, rows):
    hour, day = (seconds := steps(HOUR, 20 * WEEK)) // HOUR % 24, seconds // DAY % 7
    seconds = seconds[(opens <= hour) & (hour < closes) & (day < days)]
    write(seconds, y=waves(seconds, DAY, WEEK))
    report = command.report(f"predict a.csv {LINEAR}")
    assert (report["season"], report["absent"]) == (rows, 0)


def test_only_the_start_of_a_long_table_is_read():
    seconds = steps(60, 140 * DAY)
    seconds[-5] = 0  # an error, if it is reached
    assert found(seconds, waves(seconds, DAY)) == [1440]


@pytest.mark.parametrize("verb", ["predict", "fit --iterations 3"])
def test_the_command_says_what_it_took_and_does_as_if_told(command, verb):
    write(HOURS, y=waves(HOURS, DAY, WEEK))
    line = f"{verb} a.csv --horizon 6 {LINEAR}"
    own, told = command.report(line), command.report(f"{line} --season 24,168")
    assert own["season"] == told["season"] == [24, 168] and own["nmse_db"] == told["nmse_db"]
    (remark,) = set(own["remarks"]) - set(told["remarks"])
    assert "--season 24,168" in remark and "--season none" in remark
    for option in "--season none", "--ignore-time":
        report = command.report(f"{line} {option}")
        assert report["season"] == [] and "season" not in " ".join(report["remarks"])


def test_a_loaded_model_keeps_its_own_seasons(command):
    write(HOURS, y=waves(HOURS, DAY))
    command(f"predict a.csv --save seasonal.npz {LINEAR}")
    command(f"predict a.csv --save plain.npz --season none {LINEAR}")
    assert (
        adaptive.load("seasonal.npz").seasons == command.report("predict a.csv --load seasonal.npz")["season"] == [24]
    )
    assert command.report("predict a.csv --load plain.npz")["season"] == []
    assert command.report("predict a.csv --load plain.npz --season none")["season"] == []
    assert "--season differs" in command.refusal("predict a.csv --load seasonal.npz --season none")


def test_the_rows_are_judged_as_they_are_read(command):
    seconds = steps(600, 2 * WEEK)
    values = waves(seconds, DAY)
    write_table("unix.csv", time=1_700_000_000 + seconds, y=values)
    write(seconds[::-1], "newest.csv", y=values[::-1])
    write(seconds.repeat(2), sensor=["a", "b"] * len(values), y=np.c_[values, noise(len(values))].ravel())
    write_table("counted.csv", sample=np.arange(len(values)), y=values)
    for line, rows in [
        ("unix.csv", [144]),
        ("unix.csv --every 1h", [24]),
        ("newest.csv", [144]),
        ("a.csv --where sensor=a", [144]),
        ("a.csv --where sensor=b", []),
        ("counted.csv", []),
    ]:
        assert command.report(f"predict {line} {LINEAR}")["season"] == rows, line


@pytest.mark.parametrize("count", [2, 20])
def test_several_columns_share_their_seasons(command, count):
    others = {f"y{at}": waves(HOURS, DAY) + 0.2 * noise(len(HOURS), seed=at) for at in range(1, count)}
    write(HOURS, loud=1e6 * noise(len(HOURS)).cumsum(), **others)
    assert command.report(f"predict a.csv --column all {LINEAR}")["season"] == [24]


def test_each_of_many_files_has_its_own_seasons_and_a_fit_takes_those_of_all(command):
    write(HOURS, y=waves(HOURS, DAY, WEEK))
    write(HOURS, "b.csv", y=waves(HOURS, DAY))
    files = command.report(f"predict a.csv b.csv --jobs 1 {LINEAR}")["files"]
    assert [file["season"] for file in files] == [[24, 168], [24]]
    assert command.report(f"fit a.csv b.csv --horizon 1 --iterations 3 {LINEAR}")["season"] == [24]


@pytest.mark.parametrize("verb", ["predict", "fit --iterations 3"])
def test_a_pipe_is_not_searched(verb):
    write(HOURS, y=waves(HOURS, DAY))
    with start(f"{verb} - --json {LINEAR}") as process:
        out, _ = process.communicate(Path("a.csv").read_bytes(), timeout=300)
    assert json.loads(out)["season"] == []
