"""The mixture set that RASR demands although it only reads the number of classes from it."""

import struct


def placeholder_mixture_set(dimension: int, classes: int) -> bytes:
    """Returns a set in which all classes share one standard normal density."""

    def accumulator(value: float) -> bytes:
        return struct.pack(f"<II{dimension}dd", 1, dimension, *[value] * dimension, 1.0)

    header = b"MIXSET\0\0" + struct.pack("<II", 2, dimension)
    densities = struct.pack("<III", 1, 0, 0)
    mixtures = struct.pack("<I", classes) + struct.pack("<IId", 1, 0, 1.0) * classes
    return header + accumulator(0.0) + accumulator(1.0) + densities + mixtures
