"""Sound cards, through PortAudio: listing them, picking one, and opening it in both directions."""

import atexit
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from streams.checks import Floats

Choice = int | str | None  # a device's number, a part of its name, or the system's default


@dataclass(frozen=True)
class Device:
    number: int
    name: str
    system: str  # such as ALSA, JACK or Core Audio
    inputs: int
    outputs: int
    rate: int  # the one it prefers

    def __str__(self) -> str:
        return f"{self.number}: {self.name} ({self.system}; {self.inputs} in, {self.outputs} out, {self.rate} Hz)"


def sounddevice() -> Any:
    """The module of that name, or an error that says what to install."""
    try:
        import sounddevice
    except ImportError:
        raise ValueError("live audio needs the live extra: pip install 'adaptive-streams[live]'") from None
    except OSError:
        raise ValueError(
            "live audio needs the PortAudio library: apt install libportaudio2, dnf install portaudio, "
            "or conda install portaudio"
        ) from None
    return sounddevice


def devices() -> list[Device]:
    return [_described(info) for info in sounddevice().query_devices()]


def pick(choice: Choice, direction: str, channels: int = 1) -> Device:
    """The chosen "input" or "output" device, if it has so many channels."""
    library = sounddevice()
    usable = [device for device in devices() if getattr(device, f"{direction}s")]
    if not usable:
        raise ValueError(f"there is no audio {direction} device; connect one, or start the sound server")
    choices = f"The {direction} devices are:" + "".join(f"\n  {device}" for device in usable)
    try:
        number_or_name = int(choice) if isinstance(choice, str) and choice.isdecimal() else choice
        device = _described(library.query_devices(number_or_name, direction))
    except (ValueError, OverflowError, library.PortAudioError):
        fault = f"there is no default {direction}" if choice is None else f"{choice!r} is not one {direction} device"
        raise ValueError(f"{fault}; give a number, or a part of a name that no other has. {choices}") from None
    if (has := getattr(device, f"{direction}s")) < channels:
        raise ValueError(f"{device.name} has {has} {direction} channel(s), and this needs {channels}. {choices}")
    return device


def listen(source: Device, channels: int, rate: float, seconds: float) -> Floats:
    """Record (frames, channels), and wait for it."""
    with _explaining(rate, source):
        heard = sounddevice().rec(int(seconds * rate), rate, channels, device=source.number, blocking=True)
    return np.asarray(heard, float)


@contextmanager
def duplex(
    source: Device, sink: Device, channels: tuple[int, int], rate: float, block: int, callback: int, argument: int
) -> Iterator[Any]:
    """A running stream of interleaved float32. `callback` is the address of a `PaStreamCallback` in machine code.

    `block` is in frames; 0 leaves it to the device.
    """
    library = sounddevice()
    with _explaining(rate, source, sink):
        # The public streams take Python callbacks only. Their base class is sounddevice's way in for native ones.
        stream = library._StreamBase(
            "duplex",
            samplerate=rate,
            blocksize=block,
            device=(source.number, sink.number),
            channels=channels,
            dtype="float32",
            latency="low",
            callback=callback,
            userdata=library._ffi.cast("void *", argument),
        )
    try:
        with _explaining(rate, source, sink):
            stream.start()
        yield stream
    finally:
        _close(stream)


def _close(stream: Any) -> None:
    """PortAudio waits for many minutes to close a stream whose server has died, and again at exit. Do not."""
    patience = 10.0 if stream.active else 2.0
    closing = threading.Thread(target=stream.close, daemon=True)
    closing.start()
    closing.join(patience)
    if closing.is_alive():
        atexit.unregister(sounddevice()._exit_handler)


@contextmanager
def _explaining(rate: float, *used: Device) -> Iterator[None]:
    try:
        yield
    except sounddevice().PortAudioError as error:
        if len({device.system for device in used}) > 1:
            cure = "Pick an input and an output of the same sound system"
        elif rates := [device.rate for device in used if device.rate != rate]:
            cure = f"Try a rate of {rates[0]} Hz, or set the device to {rate:g} Hz"
        else:
            cure = "Close any program that is using it, or pick another device"
        names = " and ".join(dict.fromkeys(device.name for device in used))
        raise ValueError(f"cannot open {names} at {rate:g} Hz ({error.args[0]}). {cure}") from None


def _described(info: dict[str, Any]) -> Device:
    system = sounddevice().query_hostapis(info["hostapi"])["name"]
    channels = info["max_input_channels"], info["max_output_channels"]
    return Device(info["index"], info["name"], system, *channels, round(info["default_samplerate"]))
