"""Time, memory and WER of `transcribe` and `align` on one recording of growing length."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.jobs import measure
from sprint_bridge.speech.corpus.checks import measured
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.sources import read_all_utterances
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.evaluation.word_errors import WordErrors
from sprint_bridge.util.arrays import Array


def utterances_of(data: str) -> list[Utterance]:
    problems = Problems()
    utterances = list(measured(read_all_utterances(data, "", problems, with_text=True), problems))
    problems.raise_any()
    return utterances


def joined(utterances: Sequence[Utterance]) -> tuple[Array, list[float]]:
    """Returns samples with pauses of 0.2 to 3 s, of zeros and of noise in turn; and each start."""
    random = np.random.default_rng(0)
    rate = utterances[0].rate
    parts = []
    for index, utterance in enumerate(utterances):
        pause = random.normal(0, 0.001 * (index % 2), round(random.uniform(0.2, 3) * rate))
        parts += [pause.astype(np.float32), utterance.samples()]
    return np.concatenate(parts), (np.cumsum(list(map(len, parts)))[::2] / rate).tolist()


def run(command: str, system: Path, audio: Path) -> tuple[str, list[dict[str, str]]]:
    """Returns what the process cost, and its words."""
    output = audio.with_suffix(".json")
    arguments = [command, str(system), str(audio), "--output", str(output), "--force"]
    before = os.times()
    _, megabytes = measure([sys.executable, "-m", "sprint_bridge", *arguments], f"{audio}.log")
    after = os.times()
    seconds = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    cost = f"{seconds:.1f} processor seconds, {megabytes:.0f} MB"
    return cost, json.loads(output.read_bytes())["words"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", type=Path)
    parser.add_argument("data", help="with transcripts; it is repeated")
    parser.add_argument("--hours", type=float, nargs="*", default=[1, 10])
    parser.add_argument("--commands", nargs="+", default=["transcribe", "align"])
    given = parser.parse_args()
    utterances = utterances_of(given.data)
    rate = utterances[0].rate
    once = joined(utterances)[0]
    plans = [(utterances[0].samples(), utterances[:1], 1), (once, utterances, 1)]
    plans += [(once, utterances, round(hours * 3600 * rate / len(once))) for hours in given.hours]
    with tempfile.TemporaryDirectory() as folder:
        audio = Path(folder, "long.wav")
        for samples, said, times in plans:
            with soundfile.SoundFile(audio, "w", rate, 1) as file:
                for _ in range(times):
                    file.write(samples)
            spoken = " ".join(utterance.text for utterance in said).upper().split() * times
            audio.with_suffix(".txt").write_text(" ".join(spoken))
            for command in given.commands:
                cost, words = run(command, given.system, audio)
                errors = WordErrors()
                heard = (word["text"].upper() for word in words if word.get("status") != "not said")
                errors.add(spoken, list(heard), None)
                hours = times * len(samples) / rate / 3600
                print(f"{command}, {hours:.3f} h: {cost}, {100 * errors.total.rate:.2f} % differ")


if __name__ == "__main__":
    main()
