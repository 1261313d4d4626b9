"""Hot words and phrases: how many are found or rejected, what other words lose, and the time."""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np
from rapidfuzz.distance import Levenshtein

from benchmarks.long_audio import joined, utterances_of
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.recognition.recogniser import Recogniser
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.arrays import Array

LISTED_PHRASES = 20
UNSPOKEN_WORDS = 100


def remembering(score: Callable[[Segment], Array]) -> Callable[[Segment], Array]:
    """The network then runs once on each chunk, however many lists are tried."""
    known: dict[bytes, Array] = {}

    def remembered(segment: Segment) -> Array:
        if (key := segment.features.tobytes()) not in known:
            known[key] = score(segment)
        return known[key]

    return remembered


def found_and_lost(spoken: Sequence[str], heard: Sequence[str], hot: Collection[str]) -> str:
    """Every insertion counts against the other words."""
    edits = Levenshtein.editops(spoken, heard)
    count = sum(word in hot for word in spoken)
    missed = sum(edit.tag != "insert" and spoken[edit.src_pos] in hot for edit in edits)
    rate = 100 * (len(edits) - missed) / (len(spoken) - count)
    return f"{count - missed} of {count} found, {rate:.2f} % WER on the other words"


def hot_words(
    recogniser: Recogniser, utterances: Sequence[Utterance], known: set[str], pool: list[str]
) -> None:
    spoken = " ".join(utterance.text for utterance in utterances).lower().split()
    oov = sorted(set(spoken) - known)
    unspoken = random.Random(0).sample(sorted({*pool} - {*spoken}), UNSPOKEN_WORDS)
    samples = joined(utterances)[0]
    for name, listed in (("no hot words", []), (f"{len(oov)} + {len(unspoken)}", oov + unspoken)):
        heard = recogniser.transcribe(samples, rate=utterances[0].rate, hotwords=listed)
        print(f"{name}: {found_and_lost(spoken, heard.text.lower().split(), oov)}")


def phrases(recogniser: Recogniser, utterances: Sequence[Utterance]) -> None:
    """Lists all sentences in turn. Then each is the only phrase, but with one word changed."""
    said = [(" ".join(one.text.lower().split()), one.samples(), one.rate) for one in utterances]
    texts = sorted({text for text, _, _ in said})
    random.Random(0).shuffle(texts)
    accepted, rejected = [], []
    for start in range(0, len(texts), LISTED_PHRASES):
        listed = (texts + texts)[start : start + LISTED_PHRASES]
        own = recogniser.with_words(phrases=listed)
        for text, samples, rate in said:
            heard = own.transcribe(samples, rate=rate).text.lower()
            if text in listed:
                accepted.append(heard == text)
            else:
                rejected.append(not heard)
    near = []
    choose = random.Random(0).choice
    pool = [word for text in texts for word in text.split() if len(word) > 3]
    for text, samples, rate in said:
        if long := [word for word in text.split() if len(word) > 3]:
            old = choose(long)
            changed = f" {text} ".replace(
                f" {old} ", f" {choose([w for w in pool if w != old])} ", 1
            )
            near.append(not recogniser.transcribe(samples, rate=rate, phrases=changed).words)
    results = {"listed, accepted": accepted, "others, rejected": rejected}
    for name, right in (results | {"with one wrong word, rejected": near}).items():
        print(f"{name}: {sum(right)} of {len(right)}, {100 * np.mean(right):.1f} %")


def added_seconds(system: System, utterance: Utterance, pool: list[str], known: list[str]) -> None:
    """Each list is new. The first of a process also reads the lexicon and the G2P model."""
    recogniser, samples = Recogniser(system), utterance.samples()
    sample = random.Random(0).sample

    def seconds(hotwords: list[str] | None = None, phrases: list[str] | None = None) -> float:
        start = time.process_time()
        recogniser.transcribe(samples, rate=utterance.rate, hotwords=hotwords, phrases=phrases)
        return time.process_time() - start

    seconds()
    plain = statistics.median(seconds() for _ in range(3))
    print(f"a call without words: {plain:.3f} s for {len(samples) / utterance.rate:.1f} s of audio")
    lists: dict[str, Callable[[], float]] = {
        "phrases of 8 words": lambda: seconds(
            None, [" ".join(sample(known, 8)) for _ in range(100)]
        ),
        "OOV hot words": lambda: seconds(sample(pool, 100)),
    }
    for name, run in lists.items():
        first, *later = (run() - plain for _ in range(6))
        print(f"100 {name}: {statistics.median(later):+.3f} s, the first time {first:+.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system")
    parser.add_argument("--hotwords", help="data with transcripts, whose OOV words are listed")
    parser.add_argument("--text", type=Path, help="a Kaldi text, for OOV words that are not spoken")
    parser.add_argument("--vocabulary", help="the system that says what is OOV (default: system)")
    parser.add_argument("--phrases", help="data with transcripts, which are listed in turn")
    given = parser.parse_args()
    system = System.open(given.system)
    if given.hotwords:
        language = System.read(given.vocabulary or given.system).language_model
        known = {word.lower() for word in language.search_lexicon.read().words}
        lines = given.text.read_text().lower().splitlines()
        words = {word for line in lines for word in line.split()[1:]}
        pool, utterances = sorted(words - known), utterances_of(given.hotwords)
        added_seconds(system, utterances[0], pool, sorted(words & known))
    scorer = system.model.scorer
    with patch.object(scorer, "log_posteriors", remembering(scorer.log_posteriors)):
        if given.hotwords:
            hot_words(Recogniser(system), utterances, known, pool)
        if given.phrases:
            phrases(Recogniser(system), utterances_of(given.phrases))


if __name__ == "__main__":
    main()
