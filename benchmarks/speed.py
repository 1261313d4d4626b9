"""Scoring against ONNX Runtime and CTranslate2, and a training step against PyTorch and Keras."""

import argparse
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import encoders, scoring, training


def compare_int8(folder: Path, threads: int, rounds: int) -> None:
    """The quickest part: only `int8`, and only against the fastest exports."""
    scoring.compare_blstm(folder, threads, rounds, ["int8"])
    exports = {"ONNX Runtime, PyTorch's export,": scoring.torch_conformer(folder)}
    scoring.compare(scoring.our_conformer(folder), exports, 999, threads, rounds, ["int8"])
    encoders.compare(encoders.WHISPER, folder, threads, rounds)


# Each part takes a folder, a number of threads and a number of rounds.
PARTS: dict[str, tuple[Callable[[Path, int, int], None], tuple[int, ...]]] = {
    "blstm-scoring": (scoring.compare_blstm, (1, 2)),
    "conformer-scoring": (scoring.compare_conformer, (1, 2)),
    "whisper": (partial(encoders.compare, encoders.WHISPER), (1, 2)),
    "wav2vec2": (partial(encoders.compare, encoders.WAV2VEC2), (1, 2)),
    "int8": (compare_int8, (1, 2)),
    "growth": (scoring.show_growth, (2,)),
    "blstm-training": (training.compare_blstm, (2,)),
    "conformer-training": (training.compare_conformer, (2,)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+")
    parser.add_argument("--threads", type=int, nargs="+", help="in place of each part's own")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the models between runs")
    given = parser.parse_args()
    for key in [key for key in os.environ if "OPENBLAS" in key]:
        del os.environ[key]
    with tempfile.TemporaryDirectory() as temporary:
        (folder := given.keep or Path(temporary)).mkdir(exist_ok=True)
        for part in given.only or [part for part in PARTS if part != "int8"]:
            measure, thread_counts = PARTS[part]
            for threads in given.threads or thread_counts:
                os.environ["OMP_NUM_THREADS"] = str(threads)
                measure(folder, threads, given.rounds)


if __name__ == "__main__":
    main()
