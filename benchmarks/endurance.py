"""A long stream must end with the error and the memory that it had after its first million samples."""

import argparse
import resource
import time

import numpy as np

from adaptive import Identifier
from streams.plants import RESPONSE, wiener

BLOCK = 100_000
MILLION = 10  # blocks
NOISE = 10 ** (-35 / 20)


def blocks(count):
    """Noise through a saturating plant, with no break between the blocks."""
    generator, tail = np.random.default_rng(0), np.zeros(len(RESPONSE))
    for _ in range(count):
        x = np.concatenate([tail, generator.standard_normal(BLOCK)])
        tail = x[-tail.size :]
        yield x[tail.size :], wiener(x)[tail.size :] + NOISE * generator.standard_normal(BLOCK)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=float, default=1e8)
    parser.add_argument("--taps", type=int, default=16)
    parser.add_argument("--hidden", type=int)
    options = parser.parse_args()
    model, count = Identifier(options.taps, options.hidden), max(1, round(options.samples / BLOCK))
    powers, start = [], time.perf_counter()
    print("| samples | error over the last million, dB (the noise is -35) | peak memory, MB | seconds |")
    for done, (x, y) in enumerate(blocks(count), 1):
        powers = [*powers[1 - MILLION :], np.mean((model.process(x, y) - y) ** 2)]
        if done in (MILLION, count) or done % (10 * MILLION) == 0:
            error, memory = 10 * np.log10(np.mean(powers)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"| {model.samples:,} | {error:.2f} | {memory:.0f} | {time.perf_counter() - start:.0f} |", flush=True)


if __name__ == "__main__":
    main()
