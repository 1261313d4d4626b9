"""The int8 products of the Conformer and of Whisper's encoder, as shares of one core's peak.

A product includes quantising its inputs, and its activation. Its weights come from main memory,
as in a whole network. The peak is measured between the products, by peak.c, which needs `cc`.
"""

import argparse
import ctypes
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sprint_bridge.nn.kernels.attention import attend
from sprint_bridge.nn.kernels.epilogue import Epilogue
from sprint_bridge.nn.kernels.library import instruction_set
from sprint_bridge.nn.kernels.lstm import PackedLstm
from sprint_bridge.nn.kernels.matrix import PackedMatrix
from sprint_bridge.util.arrays import Array

# frames, inputs, outputs, activation
PRODUCTS = {
    "Conformer, feed-forward in": (333, 512, 2048, "swish"),
    "Conformer, feed-forward out": (333, 2048, 512, "identity"),
    "Conformer, queries, keys and values": (333, 512, 1536, "identity"),
    "Conformer, projection": (333, 512, 512, "identity"),
    "Conformer, output layer": (999, 512, 9001, "identity"),
    "whisper-small, feed-forward in": (500, 768, 3072, "rough_gelu"),
    "whisper-small, feed-forward out": (500, 3072, 768, "identity"),
}
_WEIGHT_BYTES = 2**26  # more than the caches hold
_PEAK_ROUNDS = 10**6

# Does some work, and returns how many multiplications that took.
Counted = Callable[[], int]


def noise(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / np.float32(20)


def peak_of(isa: str) -> Counted:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("peak.c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", f"{folder}/p"], check=True)
        loop = getattr(ctypes.CDLL(f"{folder}/p"), isa, None)
    if loop is None:
        raise SystemExit(f"peak.c has no loop for {isa}.")
    loop.restype = ctypes.c_int64
    return lambda: int(loop(ctypes.c_int64(_PEAK_ROUNDS)))


def product(frames: int, rows: int, columns: int, activation: str) -> Counted:
    inputs, weights = noise(frames, rows), noise(rows, columns)
    matrices = [PackedMatrix(weights, "int8_rotated") for _ in range(_WEIGHT_BYTES // weights.size)]
    epilogue = Epilogue(noise(columns), activation)
    return lambda: sum(matrix.apply(inputs, epilogue).size * rows for matrix in matrices)


def attention(frames: int, heads: int, dim: int) -> Counted:
    """Its 16-bit multiplications count twice, as the core can do half as many."""
    inputs = noise(frames, heads, 3 * dim)
    return lambda: attend(inputs, dim, may_round=True).size * frames * 2 * 2


def lstm(frames: int, inputs: int, units: int) -> Counted:
    weights = noise(inputs, 4 * units), noise(units, 4 * units), noise(4 * units)
    layer, features = PackedLstm(*weights, False, "int8"), noise(frames, inputs)
    return lambda: layer.apply(features).size * 4 * (inputs + units)


def speed(work: Counted) -> float:
    start = time.thread_time()
    return work() / (time.thread_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    peak = peak_of(isa := str(instruction_set()))

    def show(name: str, work: Counted) -> None:
        pairs = [(speed(work), speed(peak)) for _ in range(rounds)]
        own, limit = (statistics.median(speeds) / 1e9 for speeds in zip(*pairs, strict=True))
        print(f"  {name}: {own:.0f} of {limit:.0f}, {100 * own / limit:.0f} %")

    print(f"{isa}, billions of multiplications per second of one thread:")
    for name, sizes in PRODUCTS.items():
        show(name, product(*sizes))
    show("whisper-small, attention", attention(500, 12, 64))
    show("BLSTM, one direction of a layer", lstm(1000, 1024, 512))


if __name__ == "__main__":
    main()
