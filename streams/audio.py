"""Audio in blocks, through libsndfile: files, and WAV or raw PCM on pipes. Full scale is 1."""

from __future__ import annotations

import io
import os
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import soundfile

from streams.atomic import atomic_path
from streams.pipes import STANDARD, Location, input_name, is_live, suffix, writing
from streams.source import Block, Source, block_length

_BYTES = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_CODES = {"PCM_16": "i2", "PCM_32": "i4", "FLOAT": "f4", "DOUBLE": "f8"}  # the formats that NumPy has too
_BITS = {"PCM_U8": 8, "PCM_S8": 8, "PCM_24": 24, "PCM_32": 32, "ALAC_20": 20, "ALAC_24": 24, "ALAC_32": 32}
_FLOATING = {"FLOAT", "DOUBLE", "VORBIS", "OPUS", "MPEG_LAYER_III"}
_WAV_TAGS = {"FLOAT": 3, "DOUBLE": 3, "ALAW": 6, "ULAW": 7}
_WAVS = ("WAV", "WAVEX", "RF64")
_PIPEABLE = ("WAV", "WAVEX", "RAW", "AIFF", "AU", "OGG")  # libsndfile misreads RF64 where it cannot seek
_OTHER_SUFFIXES = {"AIF": "AIFF", "AIFC": "AIFF", "OGA": "OGG", "OPUS": "OGG", "PCM": "RAW", "SND": "AU"}
_UNKNOWN_LENGTH = 0x7FFFF000  # what sox puts in the header of a WAV whose end it cannot know
_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0)


@dataclass(frozen=True)
class AudioFormat:
    """A rate, a channel count, and libsndfile's names for the sample format and the container."""

    rate: int
    channels: int = 1
    subtype: str = "FLOAT"
    container: str = "WAV"

    def raw(self, endian: str = "LITTLE") -> dict[str, Any]:
        """soundfile's arguments for these samples without a header."""
        layout = {"samplerate": self.rate, "channels": self.channels}
        return layout | {"subtype": self.subtype, "format": "RAW", "endian": endian}

    # A live pipe brings blocks of a millisecond, and libsndfile takes a tenth of that to open each one.

    def decoded(self, data: bytes, endian: str) -> np.ndarray:
        if not (code := _CODES.get(self.subtype)):
            return soundfile.read(io.BytesIO(data), always_2d=True, **self.raw(endian))[0]
        words = np.frombuffer(data, (">" if endian == "BIG" else "<") + code).reshape(-1, self.channels)
        return words.astype(float) / (2.0 ** (8 * words.itemsize - 1) if code[0] == "i" else 1.0)

    def encoded(self, samples: np.ndarray) -> bytes:
        """Little-endian. For an integer format the samples are integers already."""
        if code := _CODES.get(self.subtype):
            with np.errstate(over="ignore"):
                return samples.astype("<" + code).tobytes()
        data = io.BytesIO()
        with soundfile.SoundFile(data, "w", **self.raw()) as file:
            file.write(samples)
        return data.getvalue()


def container_for(path: Location) -> str | None:
    """The audio container that the ending of `path` names, if any."""
    name = suffix(path)[1:].upper()
    return _OTHER_SUFFIXES.get(name, name if name in soundfile.available_formats() else None)


class AudioReader(Source):
    """Anything that libsndfile reads. Samples without a header need their format, as `raw`."""

    def __init__(self, path: Location, raw: AudioFormat | None = None) -> None:
        self.name, self.live = input_name(path), is_live(path)
        self._path, self._raw = path, raw
        with self._complaining():
            file = self._open()
        super().__init__(self.name, [str(channel + 1) for channel in range(file.channels)])
        self._file = self._resources.enter_context(file)
        self.format = AudioFormat(file.samplerate, file.channels, file.subtype, file.format)
        if not file.seekable() and self.live and file.format not in _PIPEABLE:
            file.close()
            raise ValueError(f"{self.format.container} audio cannot be read from a pipe; send it as WAV or raw samples")
        self.rate, self.frames = file.samplerate, None if self.live else file.frames

    def _open(self) -> soundfile.SoundFile:
        self._descriptor = os.dup(sys.stdin.fileno()) if self._path == STANDARD else os.open(self._path, _READ)
        return soundfile.SoundFile(self._descriptor, **(self._raw.raw() if self._raw else {}))

    @contextmanager
    def _complaining(self) -> Iterator[None]:
        try:
            yield
        except soundfile.LibsndfileError as error:
            raise ValueError(f"cannot read {self.name} as audio: {error.error_string}") from None

    def blocks(self, columns: Sequence[int] | None = None, text: Sequence[int] = ()) -> Iterator[Block]:
        chosen = list(self.signals if columns is None else columns)
        plain = self.format.container in (*_WAVS, "RAW") and self.format.subtype in _BYTES
        with self._complaining():
            for samples in self._arrivals() if plain and self.live and not self._file.seekable() else self._reads():
                yield Block(samples if chosen == self.signals else samples.take(chosen, axis=1))

    def _reads(self) -> Iterator[np.ndarray]:
        with self._file if self.live else self._open() as file:
            short = file.subtype == "PCM_16"  # NumPy converts these several times faster than libsndfile
            while len(
                samples := file.read(block_length(file.channels), "int16" if short else "float64", always_2d=True)
            ):
                yield samples * 2.0**-15 if short else samples

    def _arrivals(self) -> Iterator[np.ndarray]:
        """Decode whatever bytes have come. libsndfile would wait for a whole block, and trust the header."""
        frame = _BYTES[self.format.subtype] * self.format.channels
        stated = self._file.frames * frame
        left = stated if 0 < stated < _UNKNOWN_LENGTH - frame else sys.maxsize
        data, endian = b"", "BIG" if self._file.endian == "BIG" else "LITTLE"
        while arrived := os.read(self._descriptor, min(left, frame * block_length(self.format.channels))):
            data, left = data + arrived, left - len(arrived)
            if whole := len(data) - len(data) % frame:
                yield self.format.decoded(data[:whole], endian)
                data = data[whole:]


class AudioWriter:
    """Writes (samples, channels). Integer formats saturate, and `clipped` counts the samples that did."""

    def __init__(self, sink: soundfile.SoundFile | _Pipe, format: AudioFormat, disk: _Disk | None = None) -> None:
        self._sink, self._disk, self.format = sink, disk, format
        self.clipped = 0

    @classmethod
    @contextmanager
    def open(cls, path: Location, format: AudioFormat, frames: int | None = None) -> Iterator[AudioWriter]:
        """A writer to "-" or a named pipe, or to a file that appears when the block ends well.

        The file's ending picks the container. `frames`, if known, lets a WAV of over 4 GB become RF64.
        """
        if path == STANDARD or (os.path.exists(path) and is_live(path)):
            format = format if format.subtype in _BYTES else replace(format, subtype="PCM_16")
            format = replace(format, container=container_for(path) or format.container)
            with writing(path) as pipe:
                yield cls(_Pipe(pipe, format), format)
            return
        format = _fitted(format, path, frames)
        with atomic_path(path) as temporary, _Disk(temporary, "w+") as disk:
            try:
                file = soundfile.SoundFile(
                    disk, "w", format.rate, format.channels, format.subtype, format=format.container
                )
            except soundfile.LibsndfileError as error:
                disk.check()
                raise ValueError(
                    f"{path} cannot hold {format.channels} channels at {format.rate} Hz "
                    f"({error.error_string}); try .wav"
                ) from None
            with file:
                yield cls(file, format, disk)
            disk.check()

    def write(self, samples: np.ndarray) -> None:
        samples = np.asarray(samples, float)
        if samples.shape[1:] != (self.format.channels,) and (samples.ndim, self.format.channels) != (1, 1):
            raise ValueError(f"got shape {samples.shape}; wanted (samples, {self.format.channels})")
        if not len(samples):
            return
        floating = self.format.subtype in _FLOATING
        if not -1 <= samples.min() <= samples.max() <= 1:
            samples = np.where(np.isfinite(samples), samples, 0.0)  # a missing sample is silence
            self.clipped += 0 if floating else int(np.count_nonzero(np.abs(samples) > 1))
        self._sink.write(samples if floating else _quantised(samples, _BITS.get(self.format.subtype, 16)))
        if self._disk:
            self._disk.check()


def _quantised(samples: np.ndarray, bits: int) -> np.ndarray:
    """Round to the nearest step (libsndfile would round down), in the top bits of a 16- or 32-bit word."""
    full_scale, word = 2.0 ** (bits - 1), np.dtype(np.int16 if bits <= 16 else np.int32)
    steps = samples * full_scale
    words = np.rint(steps.clip(-full_scale, full_scale - 1, out=steps), out=steps).astype(word)
    return np.left_shift(words, 8 * word.itemsize - bits, out=words)


def _fitted(format: AudioFormat, path: Location, frames: int | None) -> AudioFormat:
    """The nearest thing to `format` that a file of this name can hold."""
    container = container_for(path) or format.container
    if container == "WAV":
        huge = (frames or 0) * format.channels * _BYTES.get(format.subtype, 4) >= 2**32 - 4096
        container = "RF64" if huge else format.container if format.container in _WAVS else "WAV"
    kept = [] if format.subtype.startswith("MPEG") and container != "MP3" else [format.subtype]
    stand_ins = ["PCM_U8", "PCM_S8"] if _BITS.get(format.subtype) == 8 else ["FLOAT", "PCM_24"]
    choices = ["OPUS"] if suffix(path) == ".opus" else [*kept, *stand_ins]
    usable = (subtype for subtype in choices if soundfile.check_format(container, subtype))
    return replace(format, container=container, subtype=next(usable, soundfile.default_subtype(container)))


class _Disk(io.FileIO):
    """Keeps a write's error for later: raised at once, it would be lost inside libsndfile."""

    _error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error
        return len(data)

    def check(self) -> None:
        if self._error:
            raise self._error


class _Pipe:
    """WAV or raw PCM on a pipe. libsndfile will not write a header that it cannot go back to."""

    def __init__(self, pipe: io.BufferedIOBase, format: AudioFormat) -> None:
        self._pipe, self._format = pipe, format
        if format.container != "RAW":
            width = _BYTES[format.subtype]
            frame = width * format.channels
            fields = (_WAV_TAGS.get(format.subtype, 1), format.channels, format.rate, format.rate * frame)
            described = struct.pack("<HHIIHH", *fields, frame, 8 * width) + bytes(2 * (fields[0] != 1))
            chunks = b"WAVEfmt " + struct.pack("<I", len(described)) + described
            chunks += b"data" + struct.pack("<I", _UNKNOWN_LENGTH)
            self._pipe.write(b"RIFF" + struct.pack("<I", len(chunks) + _UNKNOWN_LENGTH) + chunks)

    def write(self, samples: np.ndarray) -> None:
        self._pipe.write(self._format.encoded(samples))
        self._pipe.flush()
