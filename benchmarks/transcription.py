"""Transcribes a recording with a system and with faster-whisper in int8, on one thread each.

Both have loaded their models beforehand, and otherwise run with their defaults.
"""

import argparse
import os
from functools import partial

from benchmarks.timing import Work, measure
from sprint_bridge import api


def ours(system: str, audio: str) -> Work:
    return partial(api.Recogniser(system).transcribe, audio)


def faster_whisper(name: str, audio: str) -> Work:
    from faster_whisper import WhisperModel

    model = WhisperModel(name, device="cpu", compute_type="int8", cpu_threads=1)
    return lambda: list(model.transcribe(audio)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system")
    parser.add_argument("audio")
    parser.add_argument("--whisper", default="small", help="faster-whisper's model, or its folder")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    makers = {
        "sprint_bridge": partial(ours, given.system, given.audio),
        "faster-whisper": partial(faster_whisper, given.whisper, given.audio),
    }
    results = measure(makers, given.rounds)
    for name, result in results.items():
        print(f"{name}: {result.seconds:.1f} s, peak {result.megabytes} MB")
    print(f"ratio {results['faster-whisper'].seconds / results['sprint_bridge'].seconds:.1f}")


if __name__ == "__main__":
    main()
