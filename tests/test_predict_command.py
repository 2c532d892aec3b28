import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import soundfile
from commands import decibels, noise, read_table, write_table

from adaptive import RLS, Predictor, load
from adaptive.cli.commands.predict import Predict
from adaptive.cli.options import ModelOptions, Outputs
from streams.signals import mackey_glass

LINEAR = "--hidden 0 --rule rls"


def test_the_defaults_are_the_librarys_and_the_report_is_right_to_the_sample(command):
    x = mackey_glass(3001)
    report = command.report("predict --signal mackey-glass --samples 3001 --horizon 6 -o out.csv --save m.npz")
    model = Predictor(horizon=6)
    forecasts, low, high = model.process_with_interval(x, 0.9)
    table = read_table("out.csv")
    assert load("m.npz").settings == model.settings
    np.testing.assert_array_equal(table["sample"], np.arange(3007))
    np.testing.assert_array_equal(table["actual"], np.append(x, [np.nan] * 6))
    columns = np.array([table["forecast"], table["low"], table["high"]])
    np.testing.assert_array_equal(columns[0, :-6], np.append([np.nan] * 6, forecasts[:-6]))
    np.testing.assert_array_equal(columns[1:, -2000:-6], [low[-2000:-6], high[-2000:-6]])
    np.testing.assert_array_equal(columns[:, -6:], model.forecast_with_interval(6, 0.9))
    linear = Predictor(horizon=6, hidden=0, rule="rls").process(x)
    scores = [decibels(x[1500:] - guess[1494:-6], x[1500:]) for guess in (forecasts, x, linear)]
    assert [report["nmse_db"], *report["baselines"].values()] == pytest.approx(scores)
    assert (report["samples"], report["forecast"]) == (3001, [forecasts[-1]])
    assert report["nmse_db"] < report["baselines"]["linear"] - 5


@pytest.mark.parametrize("horizon", [1, 2, 5])
def test_each_row_holds_the_forecast_of_its_own_sample(command, horizon):
    write_table("sine.csv", x=np.sin(np.arange(600) * np.pi / 10))
    command(f"predict sine.csv --horizon {horizon} -o out.csv {LINEAR}")
    rows = read_table("out.csv")[300:]
    np.testing.assert_allclose(rows["forecast"], np.sin(rows["sample"] * np.pi / 10), atol=1e-3)


def test_the_report_says_when_the_last_value_is_not_beaten(command):
    write_table("walk.csv", x=noise(5000).cumsum())
    out, err = command(f"predict walk.csv {LINEAR}")
    assert "did not beat" in err and "last value" in err.split("did not beat")[1]
    assert out.startswith("sample,actual,forecast,low,high\n") and out.count("\n") == 5002


def test_white_noise_does_not_score_below_its_variance(command):
    write_table("white.csv", x=noise(4000))
    assert command.report("predict white.csv --horizon 5")["nmse_db"] > -0.1


def test_missing_cells_keep_their_rows_and_time_is_carried_as_typed(command):
    times, cells = [f"{k / 10:07.2f}" for k in range(200)], list(map(str, np.sin(np.arange(200) / 3)))
    cells[50], cells[90], cells[130] = "", "NaN", "inf"
    write_table("log.csv", Time=times, level=cells)
    assert command.report("predict log.csv -o out.csv")["missing"] == 3
    lines = Path("out.csv").read_text().splitlines()
    assert [line.split(",")[1] for line in lines] == ["Time", *times, "20.00"]
    table = read_table("out.csv")
    assert np.isfinite(table["forecast"][1:]).all()
    assert np.flatnonzero(~np.isfinite(table["actual"])).tolist() == [50, 90, 130, 200]


def test_several_series_are_listed_until_they_are_chosen(command):
    x = noise(2000)
    write_table("two.csv", **{"=lead": x[3:], "Follow": x[:-3]})
    assert "=lead, Follow" in command.refusal("predict two.csv")
    report = command.report(f"predict two.csv --column follow,1 --taps 0,2 -o out.csv {LINEAR}")
    assert [series["model"]["nmse_db"] < -40 for series in report["series"]] == [True, False]
    assert ",Follow_forecast," in (header := Path("out.csv").read_text().split()[0]) and ",'=lead_actual," in header


def demand(length):
    price = noise(length)
    return 20 + np.tile(noise(24, seed=1), length // 24 + 1)[:length] + 3 * price, price


def test_seasons_and_known_inputs_reach_the_rows_that_the_table_leaves_open(command):
    load, price = demand(2005)
    write_table("demand.csv", load=[*load[:2000], *[""] * 5], price=price)
    report = command.report(f"predict demand.csv --horizon 5 --season 24 --taps 48 --known price -o out.csv {LINEAR}")
    table = read_table("out.csv")
    assert len(table) == 2005
    np.testing.assert_allclose(table["forecast"][-5:], load[-5:], atol=3)
    assert report["baselines"]["last_season"] == pytest.approx(
        decibels(load[1002:2000] - load[978:1976], load[1002:2000])
    )
    assert report["nmse_db"] < -10


@pytest.mark.parametrize(
    ("options", "open_rows"), [("", 0), ("--known price", 0), ("--known price", 2), ("--known price", 5)]
)
def test_save_and_load_carry_on_as_one_unbroken_run(command, options, open_rows):
    load, price = demand(1000)
    write_table("whole.csv", load=load, price=price)
    write_table("first.csv", load=[*load[:503], *[""] * open_rows], price=price[: 503 + open_rows])
    write_table("second.csv", price=price[503:], load=load[503:])
    settings = f"--column load --horizon 5 --season 24 {options} {LINEAR}"
    command(f"predict whole.csv -o whole.out.csv {settings}")
    command(f"predict first.csv -o first.out.csv --save m.npz {settings}")
    command("predict second.csv -o second.out.csv --load m.npz --save m.npz")
    whole, first, second = (read_table(f"{name}.out.csv") for name in ("whole", "first", "second"))
    assert len(first) == 508
    for column in ("forecast", "low"):
        np.testing.assert_array_equal(np.append(first[column][:503], second[column]), whole[column])


def test_a_model_from_the_library_carries_on_is_applied_and_is_described(command):
    x, model = mackey_glass(1000), Predictor(taps=8, horizon=3, hidden=0, rule=RLS(forgetting=0.99))
    earlier = model.process(x[:600])
    model.save("m.npz")
    write_table("rest.csv", x=x[600:])
    command("predict rest.csv --load m.npz --taps 8 --rule rls:forgetting=0.99 -o out.csv")
    expected = np.r_[earlier[-3:], model.process(x[600:])[:-3], model.forecast(3)]
    np.testing.assert_array_equal(read_table("out.csv")["forecast"], expected)
    command("apply m.npz rest.csv -o frozen.csv")
    frozen = load("m.npz")
    frozen.reset()
    expected = np.r_[frozen.process(x[600:], learn=False)[:-3], frozen.forecast(3)]
    np.testing.assert_array_equal(read_table("frozen.csv")["forecast"][3:], expected)
    assert command.report("info m.npz").items() >= {"kind": "Predictor", "taps": 8, "samples": 600}.items()
    assert "forgetting=0.99" in command("info m.npz")[0]
    assert "taps is 8 there, not 4" in command.refusal("predict rest.csv --load m.npz --taps 4")
    assert "Predictor" in command.refusal("identify rest.csv rest.csv --load m.npz")
    Path("cut.npz").write_bytes(Path("m.npz").read_bytes()[:-100])
    assert "damaged" in command.refusal("predict rest.csv --load cut.npz")


def test_audio_keeps_its_rate_format_and_channels(command):
    tones = 0.5 * np.sin(np.arange(4000)[:, None] * [0.1, 0.23])
    soundfile.write("in.flac", tones, 11025, "PCM_24")
    command(f"predict in.flac --horizon 2 -o out.wav {LINEAR}")
    forecasts, rate = soundfile.read("out.wav")
    assert (forecasts.shape, rate, soundfile.info("out.wav").subtype) == ((4000, 2), 11025, "PCM_24")
    np.testing.assert_allclose(forecasts[2000:-2], tones[2002:], atol=1e-3)


def test_beside_a_cheap_model_the_baseline_is_scored_on_spans_and_comes_out_the_same(command):
    x = np.convolve(noise(400_000), np.ones(5)) / 20
    soundfile.write("long.wav", x, 8000, "FLOAT")
    report = command.report("predict long.wav --rule nlms --hidden 0")
    whole = Predictor(hidden=0, rule="rls").process(x)
    assert report["baselines"]["linear"] == pytest.approx(decibels(x[200_000:] - whole[199_999:-1], x), abs=0.3)
    assert "evenly spaced spans" in " ".join(report["remarks"])


def test_a_job_and_its_report_can_travel(tmp_path):
    job = Predict(signal="henon", samples=500, model=ModelOptions(hidden="0", rule="rls"), outputs=Outputs(json=True))
    report = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(job)).run()))
    assert (report.samples, report.nmse_db) == (500, report.baselines["linear"])


@pytest.mark.parametrize("cells", [["1"], ["2"] * 50, ["NA"] * 50, ["1e300", "-1e300"] * 25])
def test_a_degenerate_series_gives_a_report_and_a_figure(command, cells):
    write_table("odd.csv", x=cells)
    report = command.report(f"predict odd.csv --horizon 3 --plot odd.svg {LINEAR}")
    assert (report["samples"], report["nmse_db"]) == (len(cells), None)
    assert "Spectrum" in Path("odd.svg").read_text()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("predict", "--signal"),
        ("predict none.csv", "none.csv: " if os.name == "nt" else "none.csv: No such file"),
        ("predict x.csv --horizon 0", "horizon"),
        ("predict x.csv --horizon soon", "soon"),
        ("predict x.csv --taps 1000000000", "taps"),
        ("predict x.csv --taps 0", "taps"),
        ("predict x.csv --hidden 4x", "4x"),
        ("predict x.csv --rule adam", "nlms"),
        ("predict x.csv --rule rls:mu=1", "forgetting=NUMBER"),
        ("predict x.csv --hidden 0 --rule nlms:rate=100 -o out.csv", "diverged"),
        ("predict x.csv --feedback 2", "--taps"),
        ("predict x.csv --colour red", "--colour"),
        ("predict x.csv --format mp7", "mp7"),
        ("predict x.csv -o ./x.csv", "overwrite"),
        ("predict x.csv --save link.csv", "overwrite"),
        ("predict x.csv -o a.csv --save a.csv", "overwrite"),
        ("predict x.csv -o no/out.csv", "no/out.csv"),
        ("predict x.csv --save no/m.npz -o out.csv", "no/m.npz"),
        ("predict x.csv -o .", "folder"),
        ("predict x.csv -o out.xlsx", ".csv"),
        ("predict x.csv -o out.wav", "--rate"),
        ("predict x.csv --plot out.doc", ".png"),
        ("predict x.csv -o - --json", "standard output"),
        ("predict bad.csv -o x.csv", "line 4"),
        ("predict jumbled.csv", "line 4: time jumps back"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_nothing_is_touched(command, line, complaint):
    write_table("x.csv", x=noise(300))
    write_table("bad.csv", x=[1, 2, "oops", 3])
    write_table("jumbled.csv", date=["2024-01-01", "2024-01-03", "2024-01-02"], x=[1, 3, 2])
    link = Path("link.csv")
    (link.hardlink_to if os.name == "nt" else link.symlink_to)("x.csv")  # a symbolic one takes a privilege there
    assert complaint in command.refusal(line)
