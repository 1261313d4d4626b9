"""WER with a loud and a soft talker in one recording, and the words heard where nobody speaks."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.long_audio import utterances_of
from sprint_bridge import api
from sprint_bridge.speech.evaluation.word_errors import WordErrors
from sprint_bridge.util.arrays import Array


def with_a_far_talker(parts: Sequence[Array]) -> list[Array]:
    """Makes every other one 30 dB lower, and adds white noise 10 dB below those."""
    parts = [part * 10 ** (-1.5 * (index % 2)) for index, part in enumerate(parts)]
    level = np.concatenate(parts[1::2]).std() * 10**-0.5
    random = np.random.default_rng(0)
    return [part + random.normal(0, level, len(part)) for part in parts]


def without_speech(rate: int) -> dict[str, Array]:
    """Returns a minute of each."""
    times = np.arange(60 * rate) / rate
    hum = sum(0.03 * np.sin(2 * np.pi * 50 * n * times) / n for n in (1, 2, 3, 5))
    hiss = np.random.default_rng(0).normal(0, 0.01, len(times))
    return {"zeros": 0 * times, "hiss": hiss, "hum": np.asarray(hum)}


def wer(spoken: Sequence[str], heard: Sequence[str]) -> float:
    """Returns the percentage, of all texts in a row and regardless of letter case."""
    errors = WordErrors()
    errors.add(" ".join(spoken).lower().split(), " ".join(heard).lower().split(), None)
    return 100 * errors.total.rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", type=Path)
    parser.add_argument("data", help="with transcripts")
    given = parser.parse_args()
    recogniser = api.Recogniser(given.system)
    utterances = utterances_of(given.data)
    rate = utterances[0].rate
    parts = with_a_far_talker([utterance.samples() for utterance in utterances])
    for title, audio in (("Cut by script", parts), ("As one recording", [np.concatenate(parts)])):
        heard = [recogniser.transcribe(samples, rate=rate).text for samples in audio]
        print(f"{title}: {wer([utterance.text for utterance in utterances], heard):.2f} % WER")
    for name, samples in without_speech(rate).items():
        print(f"A minute of {name}: {len(recogniser.transcribe(samples, rate=rate).words)} words")


if __name__ == "__main__":
    main()
