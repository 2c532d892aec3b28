import numpy as np
import pytest
import soundfile
from commands import noise, read_table, write_table
from numpy.testing import assert_allclose, assert_array_equal

from adaptive import Bank, Identifier, Predictor, load

QUICK = "--taps 4 --hidden 0 --rule rls"
SETTINGS = {"taps": 4, "hidden": 0, "rule": "rls"}


def write_audio(name, values):
    soundfile.write(name, values, 8000, "DOUBLE")


def test_each_audio_channel_is_forecast_as_if_it_were_alone(command):
    x = 0.1 * noise(500, 3).cumsum(axis=0)
    write_audio("x.wav", x)
    assert command.report(f"predict x.wav {QUICK} -o ahead.wav")["model"].startswith("Bank")
    assert_array_equal(soundfile.read("ahead.wav")[0][:, 2], Predictor(**SETTINGS).process(x[:, 2]))
    assert command.report(f"predict x.wav {QUICK} --series joint")["model"].startswith("Predictor")


def test_a_table_of_many_series_with_a_known_input_carries_on_across_files(command):
    series, known = noise(400, 60).cumsum(axis=0), noise(400, seed=1)
    for name, rows in (("all", slice(None)), ("early", slice(250)), ("late", slice(250, None))):
        write_table(f"{name}.csv", k=known[rows], **{f"s{i}": column for i, column in enumerate(series[rows].T)})
    options = f"--column all --known k {QUICK} --horizon 2"
    command(f"predict all.csv {options} -o whole.csv")
    command(f"predict early.csv {options} --save m.npz --json")
    command("predict late.csv --load m.npz -o rest.csv")
    assert_array_equal(read_table("rest.csv")["s59_forecast"], read_table("whole.csv")["s59_forecast"][250:])
    assert command.report("info m.npz")["members"] == 60


def test_each_channel_is_cleaned_of_noise_from_every_reference(command):
    reference = 0.1 * noise(3000, 2)
    write_audio("reference.wav", reference)
    write_audio("noisy.wav", reference @ [[1.0, 0.5], [-0.7, 0.3]])
    command(f"cancel noisy.wav --reference reference.wav {QUICK} -o clean.wav --save m.npz")
    assert isinstance(load("m.npz"), Bank)
    assert_allclose(soundfile.read("clean.wav")[0][4:], 0, atol=1e-4)
    assert "are separate" in command.refusal("apply m.npz reference.wav -o again.wav --series joint")
    command("apply m.npz reference.wav noisy.wav -o again.wav")
    assert_allclose(soundfile.read("again.wav")[0][4:], 0, atol=1e-4)


@pytest.mark.parametrize(("channels", "option"), [(12, ""), (2, "--series paired")])
def test_paired_channels_each_learn_from_their_own_input(command, channels, option):
    x = 0.1 * noise(1000, channels)
    write_audio("x.wav", x)
    write_audio("y.wav", x * np.linspace(-1, 2, channels))
    assert command.report(f"identify x.wav y.wav {QUICK} {option} --save m.npz")["nmse_db"] < -60
    assert load("m.npz")[-1].network.linear == pytest.approx([2, 0, 0, 0], abs=1e-3)
    command("apply m.npz x.wav -o played.wav")
    assert_allclose(soundfile.read("played.wav")[0][4:], soundfile.read("y.wav")[0][4:], atol=1e-3)


def test_a_model_of_one_channel_is_applied_to_each_channel(command):
    x, model = 0.1 * noise(1000, 2), Identifier(**SETTINGS)
    model.process(x[:, 0], 0.5 * x[:, 0])
    model.save("m.npz")
    write_audio("x.wav", x)
    command("apply m.npz x.wav -o played.wav")
    assert_allclose(soundfile.read("played.wav")[0], 0.5 * x, atol=1e-4)
