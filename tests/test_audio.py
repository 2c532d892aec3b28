import io
import os
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from streams.audio import AudioFormat, AudioReader, AudioWriter
from streams.opening import open_source

KINDS = [
    ("wav", "WAV", "PCM_U8", "FILE"),
    ("wav", "WAV", "PCM_16", "BIG"),
    ("wav", "WAVEX", "PCM_24", "FILE"),
    ("wav", "RF64", "PCM_32", "FILE"),
    ("wav", "WAV", "FLOAT", "FILE"),
    ("wav", "WAV", "DOUBLE", "FILE"),
    ("wav", "WAV", "ULAW", "FILE"),
    ("flac", "FLAC", "PCM_24", "FILE"),
    ("AIF", "AIFF", "PCM_16", "FILE"),
    ("take1", "WAV", "PCM_16", "FILE"),
]


def noise(frames, channels):
    return np.random.default_rng(0).uniform(-0.9, 0.9, (frames, channels))


def through_a_pipe(tmp_path, data, **options):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=(data,), daemon=True).start()
    with open_source(pipe, **options) as source:
        return source.read()


@pytest.mark.parametrize(("suffix", "container", "subtype", "endian"), KINDS)
def test_a_copy_keeps_every_sample_the_rate_and_the_format(tmp_path, suffix, container, subtype, endian):
    original, copy = tmp_path / f"in.{suffix}", tmp_path / f"out.{suffix}"
    soundfile.write(original, noise(20_000, 3), 22050, subtype, endian, container)
    with open_source(original) as reader, AudioWriter.open(copy, reader.format) as writer:
        for block in reader.blocks():
            writer.write(block.values)
        np.testing.assert_array_equal(reader.read(reader.find(["3,1"])), soundfile.read(original)[0][:, [2, 0]])
    np.testing.assert_array_equal(soundfile.read(copy)[0], soundfile.read(original)[0])
    info = soundfile.info(copy)
    assert (info.samplerate, info.format, info.subtype, writer.clipped) == (22050, container, subtype, 0)


@pytest.mark.parametrize("name", ["out.wav", "out.raw"])
def test_integer_output_saturates_and_counts_what_it_clipped(tmp_path, name):
    with AudioWriter.open(tmp_path / name, AudioFormat(8000, 1, "PCM_16")) as writer:
        writer.write(np.array([0.5, 1.0, 1.5, -2.0, np.nan, 0.6 / 32768]))
    assert struct.unpack("<6h", (tmp_path / name).read_bytes()[-12:]) == (16384, 32767, 32767, -32768, 0, 1)
    assert writer.clipped == 2


def test_float_output_is_not_clipped(tmp_path):
    with AudioWriter.open(tmp_path / "out.wav", AudioFormat(8000)) as writer:
        writer.write(np.array([1.5, -2.0]))
    assert (soundfile.read(tmp_path / "out.wav")[0].tolist(), writer.clipped) == ([1.5, -2.0], 0)


def test_channels_first_data_is_refused_with_the_wanted_shape_and_leaves_no_file(tmp_path):
    with (
        pytest.raises(ValueError, match=r"\(2, 1000\).*\(samples, 2\)"),
        AudioWriter.open(tmp_path / "out.wav", AudioFormat(8000, 2)) as writer,
    ):
        writer.write(noise(2, 1000))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("stated", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_piped_wav_is_read_to_its_end_whatever_length_its_header_makes_up(tmp_path, stated):
    samples = np.arange(-30_000, 30_000, dtype="<i2")
    length = struct.pack("<I", stated)
    header = b"RIFF" + length + b"WAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 2, 8000, 32000, 4, 16) + b"data" + length
    read = through_a_pipe(tmp_path, header + samples.tobytes(), format="wav")
    np.testing.assert_array_equal(read * 32768, samples.reshape(-1, 2))


@pytest.mark.parametrize("subtype", ["PCM_24", "PCM_32", "DOUBLE"])
@pytest.mark.parametrize(("container", "endian"), [("WAV", "FILE"), ("WAV", "BIG"), ("AU", "FILE")])
def test_what_follows_the_samples_in_piped_audio_is_not_taken_for_sound(tmp_path, container, endian, subtype):
    file = io.BytesIO()
    soundfile.write(file, noise(5000, 2), 8000, subtype, endian, container)
    read = through_a_pipe(tmp_path, file.getvalue() + b"LIST\4\0\0\0INFO", format="wav")
    np.testing.assert_allclose(read, noise(5000, 2), atol=1e-6)


def test_rf64_on_a_pipe_is_refused_rather_than_misread(tmp_path):
    file = io.BytesIO()
    soundfile.write(file, noise(100, 2), 8000, "PCM_24", format="RF64")
    with pytest.raises(ValueError, match="RF64"):
        through_a_pipe(tmp_path, file.getvalue(), format="wav")


def test_raw_samples_are_read_from_a_pipe_and_need_their_rate(tmp_path):
    samples = noise(1000, 2).astype("<f4")
    read = through_a_pipe(tmp_path, samples.tobytes(), format="f32le", rate=8000, channels=2)
    np.testing.assert_array_equal(read, samples)
    samples.tofile(tmp_path / "in.raw")
    with pytest.raises(ValueError, match="--rate"):
        open_source(tmp_path / "in.raw", format="f32")


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"])
def test_wav_on_standard_output_is_a_wav(capsysbinary, subtype):
    with AudioWriter.open("-", AudioFormat(8000, 2, subtype)) as writer:
        writer.write(noise(100, 2)[:30])
        writer.write(noise(100, 2)[30:])
    samples, rate = soundfile.read(io.BytesIO(capsysbinary.readouterr().out))
    np.testing.assert_allclose(samples, noise(100, 2), atol=0.02)
    assert rate == 8000


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "out.wav")
    with ThreadPoolExecutor() as listener:
        heard = listener.submit(pipe.read_bytes)
        with AudioWriter.open(pipe, AudioFormat(8000)) as writer:
            writer.write(np.array([0.25, -0.5]))
    assert soundfile.read(io.BytesIO(heard.result()))[0].tolist() == [0.25, -0.5] and pipe.is_fifo()


def test_a_file_that_is_not_audio_is_refused_by_name(tmp_path):
    (tmp_path / "in.wav").write_text("1\n2\n")
    with pytest.raises(ValueError, match=r"in\.wav as audio"):
        AudioReader(tmp_path / "in.wav")
