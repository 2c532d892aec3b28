"""identify, cancel and apply."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from commands import decibels, noise, read_table, write_table

from adaptive import Identifier, load
from streams.plants import narendra, wiener

LINEAR = "--hidden 0 --rule rls"


def write_sounds(rate=8000, subtype="FLOAT", **sounds):
    for name, samples in sounds.items():
        soundfile.write(f"{name}.wav", samples, rate, subtype)


def test_the_defaults_are_the_librarys_and_the_report_is_right_to_the_sample(command):
    x = noise(3001)
    y = wiener(x)
    write_table("plant.csv", y=y, u=x)
    report = command.report("identify plant.csv -o out.csv --save m.npz")
    model = Identifier()
    estimates, linear = model.process(x, y), Identifier(hidden=0, rule="rls").process(x, y)
    assert load("m.npz").settings == model.settings
    np.testing.assert_array_equal(read_table("out.csv")["estimate"], estimates)
    scores = [decibels((y - guess)[1500:], y[1500:]) for guess in (estimates, np.roll(y, 1), linear)]
    assert [report["nmse_db"], *report["baselines"].values()] == pytest.approx(scores)


def test_columns_that_do_not_say_what_they_are_must_be_named(command):
    write_table("plant.csv", level=noise(500) / 2, pump=noise(500))
    assert "level, pump" in command.refusal("identify plant.csv")
    assert "both an input and the target" in command.refusal("identify plant.csv --input pump --target 2")
    assert command.report(f"identify plant.csv --target LEVEL {LINEAR}")["nmse_db"] < -60


@pytest.mark.parametrize("lag", [-1500, -1, 2000])
def test_a_shifted_target_is_aligned_and_the_saved_model_remembers(command, lag):
    for name, seed in (("", 0), ("new_", 1)):
        source = noise(16_000, seed=seed) / 8
        write_sounds(**{f"{name}x": source[2000:14_000], f"{name}y": source[2000 - lag :][:12_000]})
    report = command.report(f"identify x.wav y.wav --taps 64 --save m.npz {LINEAR}")
    assert (report["samples"], report["lag"], report["delay"]) == (12_000, lag, lag - 16)
    assert report["nmse_db"] < -15 if lag == -1 else report["nmse_db"] < -30
    command("apply m.npz new_x.wav -o out.wav")
    response, truth = soundfile.read("out.wav")[0], soundfile.read("new_y.wav")[0]
    assert len(response) == 12_000 and decibels((response - truth)[2100:-1600], truth) < -30
    assert "did not beat" in command(f"identify x.wav y.wav --delay 0 {LINEAR}")[1]
    assert command.report(f"identify x.wav y.wav --delay {lag} --taps 1 {LINEAR}")["nmse_db"] < -30


def test_differing_lengths_and_rates_are_refused_with_both_values(command):
    write_sounds(x=noise(1000), short=noise(900), stereo=noise(1000, 2))
    write_sounds(rate=16000, fast=noise(1000))
    assert "1000 samples but short.wav has 900" in command.refusal("identify x.wav short.wav")
    assert "8000 Hz but fast.wav is at 16000 Hz" in command.refusal("cancel fast.wav --reference x.wav -o out.wav")
    assert command.report(f"identify x.wav short.wav --trim --save m.npz {LINEAR}")["samples"] == 900
    for line in ("apply m.npz fast.wav -o out.wav", "identify fast.wav fast.wav --load m.npz"):
        assert "8000 Hz but fast.wav is at 16000 Hz" in command.refusal(line)
    Path("model").hardlink_to("m.npz")
    assert "given 2" in command.refusal("apply m.npz stereo.wav -o out.wav --series joint")
    assert "overwrite" in command.refusal("identify x.wav x.wav --load m.npz -o model")
    assert "overwrite" in command.refusal("cancel short.wav --reference x.wav -o x.wav")


def test_the_report_counts_the_samples_that_an_integer_output_clipped(command):
    model, x = Identifier(taps=1, hidden=0, rule="rls"), noise(500)
    model.process(x, 2 * x)
    model.save("double.npz")
    write_sounds(subtype="PCM_16", x=[0.25, 0.75, -0.9, 0.1])
    assert command.report("apply double.npz x.wav -o out.wav")["clipped"] == 2
    np.testing.assert_allclose(soundfile.read("out.wav")[0], [0.5, 1, -1, 0.2], atol=1e-3)


def test_apply_runs_a_library_model_freely_and_scores_it_if_the_truth_is_there(command):
    x, new = noise(2000) / 2, noise(500, seed=1) / 2
    model = Identifier(taps=2, feedback=1, hidden=0, rule="rls")
    model.process(x, narendra(x))
    model.save("m.npz")
    write_table("both.csv", u=new, y=narendra(new))
    write_table("input.csv", drive=new)
    model.reset()
    expected = model.process(new)
    scored, unscored = (command.report(f"apply m.npz {name}.csv -o {name}.out.csv") for name in ("both", "input"))
    for name in ("both", "input"):
        np.testing.assert_array_equal(read_table(f"{name}.out.csv")["estimate"], expected)
    assert scored["nmse_db"] == pytest.approx(decibels((narendra(new) - expected)[250:], narendra(new)[250:]))
    assert (unscored["nmse_db"], unscored["baselines"]) == (None, {"last_value": None, "linear": None})


def test_save_and_load_carry_on_as_one_unbroken_run(command):
    x = noise(1000)
    for name, rows in (("first", slice(503)), ("second", slice(503, None))):
        write_table(f"{name}.csv", pump=x[rows], level=wiener(x)[rows])
    command("identify first.csv --input pump --feedback 1 --save m.npz")
    command("identify second.csv --load m.npz -o out.csv")
    np.testing.assert_array_equal(read_table("out.csv")["estimate"], Identifier(feedback=1).process(x, wiener(x))[503:])


def test_cancel_writes_the_wanted_signal_clean_from_its_start(command):
    tone, reference = 0.1 * np.sin(np.arange(16_000) / 5), noise(16_000) / 8
    write_sounds(subtype="PCM_16", noisy=tone + np.convolve(reference, [0.2, 0.9, -0.5])[:16_000], reference=reference)
    command("cancel noisy.wav --reference reference.wav -o clean.wav --save m.npz --plot clean.png")
    clean = soundfile.read("clean.wav")[0]
    assert decibels(clean - tone, tone) < -15 and decibels((clean - tone)[:200], tone) < -13
    assert Path("clean.png").read_bytes().startswith(b"\x89PNG")
    command("apply m.npz reference.wav noisy.wav -o again.wav")
    assert decibels(soundfile.read("again.wav")[0] - tone, tone) < -15


def test_cancel_takes_its_reference_from_columns_and_cleans_the_rest(command):
    chest, beat = noise(3000, 2), 1.0 * (np.arange(3000) % 100 == 50)
    write_table("ecg.csv", u1=chest[:, 0], u2=chest[:, 1], y1=beat + chest @ [3, 1], y2=chest @ [1, -2] - beat)
    command(f"cancel ecg.csv --reference u1,u2 -o clean.csv {LINEAR}")
    table = read_table("clean.csv")
    np.testing.assert_allclose([table["y1_clean"], -table["y2_clean"]], [beat, beat], atol=0.15)
    assert "no file noise.wav" in command.refusal("cancel ecg.csv --reference noise.wav")


@pytest.mark.parametrize(("mains", "line"), [(50, "noisy.wav --hum"), (60, "--hum noisy.wav")])
def test_the_mains_is_found_even_if_the_hum_starts_late(command, mains, line):
    time, wanted = np.arange(30_000) / 2000, noise(30_000, 2) / 100
    hum = (np.sin(2 * np.pi * mains * time) + np.sin(2 * np.pi * 300 * time)) / 8 * (time > 10)
    write_sounds(rate=2000, noisy=wanted + hum[:, None])
    assert command.report(f"cancel {line} -o clean.wav")["mains"] == pytest.approx(mains, abs=0.1)
    assert decibels((soundfile.read("clean.wav")[0] - wanted)[-2000:], hum[-2000:]) < -20


def test_a_model_that_cannot_see_the_targets_past_is_judged_against_the_linear_filter_alone(command):
    x = np.sin(np.arange(3000) / 500)
    write_table("slow.csv", u=x + noise(3000) / 10, y=x)
    err = command(f"identify slow.csv --delay 0 {LINEAR}")[1]
    assert "did not beat the linear (RLS) baseline" in err and "--feedback" in err


def test_info_shows_how_a_file_is_read(command):
    write_table("log.csv", time=["12:00", "12:01"], a=[1, 2], note=["x", "y"])
    write_sounds(subtype="PCM_24", x=noise(4000, 2))
    assert command.report("info log.csv").items() >= {"samples": 2, "numeric_columns": ["a"]}.items()
    assert command.report("info x.wav").items() >= {"seconds": 0.5, "channels": 2, "subtype": "PCM_24"}.items()
