"""Noise cancelling in real time through PortAudio, beside a plain pass-through.

Needs what studio.py does, and the live extra. Each row runs for the whole duration, in a process of its own.
"""

import argparse
import json
import subprocess
import sys
import time

import numpy as np
import studio

RATE = 48000
LOOP = 1 << 16  # frames of the test signal
ROWS = ("pass-through", "stream", "own-callback", "echo", "hum")


def subject(row, seconds, block):
    """Run one row on the device "studio", and return what it counted."""
    import sounddevice

    import adaptive

    def through(callback):
        return sounddevice.Stream(RATE, block, "studio", (2, 1), "float32", "low", callback=callback)

    if row == "pass-through":
        dropouts = []

        def wire(indata, outdata, frames, time, status):
            if status:
                dropouts.append(status)
            outdata[:] = indata[:, :1]

        with through(wire):
            time.sleep(seconds)
        return {"dropouts": len(dropouts)}

    if row == "hum":
        live = adaptive.Live(adaptive.HumCanceller(rate=RATE))
    else:
        model = adaptive.EchoCanceller(rate=RATE) if row == "echo" else adaptive.Identifier()
        live = adaptive.Live(model, RATE, reference=1)
    if row == "own-callback":
        with live, through(live.callback):
            time.sleep(seconds)
    else:
        with live.stream("studio", "studio", block):
            time.sleep(seconds)
    return vars(live.status)


def measure(server, row, seconds, block):
    wanted, reference = 0.05 * np.random.default_rng(0).standard_normal((2, LOOP))
    noise = 1.5 * np.roll(reference, 2) - 0.8 * np.roll(reference, 5)
    if row == "hum":
        noise = 0.1 * np.sin(2 * np.pi * 68 * np.arange(LOOP) / LOOP)  # 49.8 Hz
    with studio.studio(server, np.c_[wanted + noise, reference], int(seconds * RATE) - LOOP // 4) as tape:
        command = [sys.executable, __file__, "--subject", row, f"--seconds={seconds}", f"--block={block}"]
        counts = json.loads(subprocess.check_output(command, env=studio.environment(server)))
    last = min(len(tape.returned), np.flatnonzero(tape.returned)[-1]) - LOOP
    (first_delay, _), (last_delay, left) = tape.locate(wanted, 0), tape.locate(wanted, last)
    left_in_blocks = np.square(left).reshape(-1, 1024).mean(axis=1)  # their median overlooks a dropout
    return [
        row,
        f"{100 * counts['peak_load']:.1f} %" if "peak_load" in counts else "-",
        f"{counts['dropouts']:,}",
        f"{first_delay} to {last_delay}",
        f"{100 * counts['skipped'] / counts['frames']:.0f} %" if "skipped" in counts else "-",
        f"{10 * np.log10(noise.var() / np.median(left_in_blocks)):.1f} dB",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="for each row (600; at least 4)")
    parser.add_argument("--block", type=int, default=64, help="frames (64)")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS[:2])
    parser.add_argument("--subject", choices=ROWS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.subject:
        print(json.dumps(subject(options.subject, options.seconds, options.block)))
        return
    print("| row | 99.9th percentile, of the deadline | dropouts | round trip, frames | skipped | noise removed |")
    print("| --- " * 6 + "|")
    with studio.server(RATE, options.block) as server:
        for row in options.rows:
            print("|", " | ".join(measure(server, row, options.seconds, options.block)), "|", flush=True)


if __name__ == "__main__":
    main()
