"""WER, delay, processor time and memory of a live session, on a data set as one recording."""

import argparse
import itertools
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.far_talker import wer
from benchmarks.long_audio import joined, utterances_of
from sprint_bridge import api
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.recognition.results import Transcript
from sprint_bridge.util.arrays import Array


@dataclass(frozen=True)
class Arrival:
    """A result, the seconds of audio fed until then, and the processor time of its call."""

    result: Transcript
    fed: float
    processor_seconds: float


def arrivals(
    recogniser: api.Recogniser, samples: Array, rate: int, seconds: float, partial: bool = True
) -> Iterator[Arrival]:
    session = recogniser.listen(rate=rate)
    step = round(seconds * rate)
    for start in range(0, len(samples) + step, step):
        began = time.process_time()
        chunk = samples[start : start + step]
        results = session.accept(chunk, partial=partial) if len(chunk) else session.finish()
        fed = min(start + step, len(samples)) / rate
        yield from [Arrival(result, fed, time.process_time() - began) for result in results]


def recording(utterances: Sequence[Utterance], condition: str) -> tuple[Array, list[float]]:
    """Returns samples, and each utterance's start. Noise lies 10 dB below the speech."""
    parts = [utterance.samples() for utterance in utterances]
    if condition == "no-pauses":
        starts = np.cumsum([0, *map(len, parts[:-1])]) / utterances[0].rate
        return np.concatenate(parts), starts.tolist()
    samples, after_pauses = joined(utterances)
    if condition != "pauses":
        random = np.random.default_rng(1)
        if condition == "hiss":
            noise = random.normal(size=len(samples))
        else:  # eight voices, backwards
            noise = np.sum(
                [np.roll(samples, random.integers(len(samples)))[::-1] for _ in range(8)], 0
            )
        samples = samples + noise / noise.std() * np.concatenate(parts).std() * 10**-0.5
    return samples.astype(np.float32), after_pauses


def delays(finals: Sequence[Arrival], whole: Transcript, starts: Sequence[float]) -> list[float]:
    """An utterance ends with its last word, as the transcript of the whole file has it."""
    found = []
    for start, end in itertools.pairwise([*starts, whole.end]):
        if words := [word for word in whole.timed_words if start <= word.start < end]:
            middle = (words[-1].start + words[-1].end) / 2
            final = next(one for one in finals if one.result.end > middle)
            found.append(final.fed + final.processor_seconds - words[-1].end)
    return found


def waits(all_arrivals: Sequence[Arrival]) -> list[float]:
    """Returns the seconds from each partial result to the next result."""
    pairs = itertools.pairwise(all_arrivals)
    return [after.fed - before.fed for before, after in pairs if not before.result.final]


def print_memory(recogniser: api.Recogniser, samples: Array, rate: int, hours: int) -> None:
    session = recogniser.listen(rate=rate)
    chunks = itertools.cycle(np.array_split(samples, len(samples) // rate))
    for hour in range(1, hours + 1):
        words = fed = 0
        while fed < 3600 * rate:
            fed += len(chunk := next(chunks))
            words += sum(len(result.words) for result in session.accept(chunk) if result.final)
        status = Path("/proc/self/status").read_text()
        peak, now = (
            int(size) * 1024 / 1e6 for size in re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", status)
        )
        print(f"Hour {hour}: {words} words, {now:.1f} MB, at most {peak:.1f} MB", flush=True)


# Other load on the machine must not make the session skip partial results.
@mock.patch("time.monotonic", time.process_time)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", type=Path)
    parser.add_argument("data", help="with transcripts")
    parser.add_argument("--chunk-seconds", type=float, nargs="*", default=[0.02, 1])
    conditions = ["pauses", "no-pauses", "hiss", "babble"]
    parser.add_argument("--condition", choices=conditions, default="pauses")
    parser.add_argument("--every", type=int, default=1, help="2 takes every other utterance")
    parser.add_argument("--hours", type=int, default=0, help="of the data, repeated, for memory")
    given = parser.parse_args()
    recogniser = api.Recogniser(given.system)
    utterances = utterances_of(given.data)[:: given.every]
    rate, spoken = utterances[0].rate, [utterance.text for utterance in utterances]
    samples, starts = recording(utterances, given.condition)
    if given.hours:
        return print_memory(recogniser, samples, rate, given.hours)
    began = time.process_time()
    whole = recogniser.transcribe(samples, rate=rate)
    share = (time.process_time() - began) / whole.end
    print(f"As a file: {wer(spoken, [whole.text]):.2f} % WER, {share:.3f} of real time")
    for seconds in given.chunk_seconds:
        began = time.process_time()
        found = list(arrivals(recogniser, samples, rate, seconds))
        share = (time.process_time() - began) / whole.end
        finals = [one for one in found if one.result.final]
        median, late = np.quantile(delays(finals, whole, starts), [0.5, 0.9])
        errors = wer(spoken, [one.result.text for one in finals])
        print(
            f"In chunks of {seconds:g} s: {errors:.2f} % WER, "
            f"{share:.3f} of real time; finals after {median:.2f} s (median) and {late:.2f} s "
            f"(90 %); {len(found) - len(finals)} partial results, replaced after "
            f"{np.mean(waits(found)):.2f} s (mean) and {max(waits(found)):.2f} s (at most)"
        )


if __name__ == "__main__":
    main()
