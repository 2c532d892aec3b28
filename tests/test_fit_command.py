"""`adaptive fit`."""

import json

import numpy as np
import soundfile
from commands import noise, read_table, start, write_table
from scipy.signal import lfilter

from adaptive import Identifier, Predictor, load

X = noise(500)
Y = np.tanh(X - np.roll(X, 2))


def test_a_system_is_fitted_as_the_library_fits_it_and_info_shows_the_surviving_taps(command):
    write_table("plant.csv", u=X, y=Y)
    report = command.report("fit plant.csv --taps 4 --hidden 2 --prune --delay 0 --save m.npz")
    expected = Identifier(4, 2).fit(X, Y, prune=True)
    assert report["samples"] == 500 and report["nmse_db"] < -60 and report["surviving_taps"] == {"u": [0, 2]}
    np.testing.assert_array_equal(load("m.npz").process(X, Y), expected.process(X, Y))
    assert "surviving taps of u  0, 2" in command("info m.npz")[0]
    assert command.report("apply m.npz plant.csv")["nmse_db"] < -60


def test_a_single_column_is_a_series_even_on_a_pipe(command):
    series = np.sin(np.arange(300) / 3) + 0.01 * noise(300)
    with start("fit - --taps 4 --hidden 0 --save m.npz --json") as process:
        out, err = process.communicate("\n".join(map(str, series)).encode())
    assert json.loads(out)["samples"] == 300, err
    np.testing.assert_array_equal(load("m.npz").forecast(5), Predictor(4, hidden=0).fit(series).forecast(5))


def test_known_columns_are_for_their_own_row_and_predict_carries_on(command):
    load_ = 3 * X + 10
    write_table("past.csv", load=load_[:400], heat=X[:400])
    write_table("next.csv", load=load_[400:], heat=X[400:])
    command("fit past.csv --column load --known heat --horizon 2 --taps 1 --hidden 0 --save m.npz")
    command("predict next.csv --load m.npz -o out.csv")
    np.testing.assert_allclose(read_table("out.csv")["forecast"][:100], load_[400:], atol=1e-4)


def test_pairs_of_sounds_are_fitted_together_unless_their_rates_differ(command):
    for name, rate, x in ("a", 8000, X[:200]), ("b", 8000, X[200:]), ("c", 16000, X):
        soundfile.write(f"{name}-in.wav", x / 8, rate, "DOUBLE")
        soundfile.write(f"{name}-out.wav", x / 16, rate, "DOUBLE")
    report = command.report("fit a-in.wav a-out.wav b-in.wav b-out.wav --taps 2 --hidden 0")
    assert report["history"]["examples"] == 498 and report["nmse_db"] < -100
    assert "16000 Hz" in command.refusal("fit a-in.wav a-out.wav c-in.wav c-out.wav --save m.npz")
    assert "left over" in command.refusal("fit a-in.wav a-out.wav b-in.wav")


def test_an_amplifier_with_latency_and_a_long_memory_is_learnt_on_defaults_and_plays_another_clip(command):
    for seed in range(2):
        dry = lfilter([0.0005], [1, -1.96, 0.97], noise(8000, seed=seed))
        wet = np.tanh(40 * lfilter([1, -1], [1, -0.98], dry)) / 2
        soundfile.write(f"dry{seed}.wav", dry, 44100, "FLOAT")
        soundfile.write(f"wet{seed}.wav", np.r_[np.zeros(300), wet[:-300]], 44100, "FLOAT")

    def played(job):
        command(f"{job} dry0.wav wet0.wav --save amp.npz")
        return command.report("apply amp.npz dry1.wav wet1.wav")["nmse_db"]

    assert played("fit --effort 0.1") < -20
    assert played("identify") < played("identify --taps 16") - 3


def test_sizes_can_be_chosen_and_unclear_jobs_are_refused(command):
    write_table("log.csv", pump=X, level=np.roll(X, 2) + 0.1 * noise(500, seed=1), other=Y)
    out, _ = command("fit log.csv --input pump --target level --delay 0 --hidden 0 --try-taps 1,3,9 --save m.npz")
    assert out == "" and load("m.npz").settings["taps"] == 3
    assert "--column NAME" in command.refusal("fit log.csv")
    assert "one kind" in command.refusal("fit log.csv --column level --input pump")
    assert "one of 'lm'" in command.refusal("fit log.csv --column level --method adam")
    assert "overwrite" in command.refusal("fit log.csv --column level --save log.csv")
