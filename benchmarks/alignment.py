"""How far word boundaries lie from a reference: file by file, as one recording, and with faults."""

import argparse
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from benchmarks.long_audio import joined, utterances_of
from sprint_bridge import api
from sprint_bridge.speech.annotations.ctm import CtmWord, read_ctm
from sprint_bridge.speech.recognition.results import AlignedWord


def report(title: str, reference: Sequence[CtmWord], found: Sequence[AlignedWord]) -> None:
    """Pairs the words by order and spelling. A word that was `not said` counts with its times."""
    spellings = [word.word for word in reference], [word.text for word in found]
    blocks = SequenceMatcher(None, *spellings, autojunk=False).get_matching_blocks()
    pairs = [(reference[i + k], found[j + k]) for i, j, count in blocks for k in range(count)]
    errors = 1000 * np.array([(b.start - a.start, b.end - a.end) for a, b in pairs])
    marks = [word.status for word in found]
    print(
        f"{title}: {abs(errors).mean():.1f} ms, {100 * np.mean(abs(errors) <= 50):.1f} % within 50 "
        f"ms, starts and ends {errors.mean(axis=0).round()} ms late; {len(pairs)} of "
        f"{len(reference)} words paired, {marks.count('not said')} not said, "
        f"{marks.count('not in transcript')} stretches not in the transcript"
    )


def with_faults(words: Sequence[str], seed: int) -> list[str]:
    """Drops, adds or replaces a twentieth of the words, by others of the same text."""
    random = np.random.default_rng(seed)
    result = [[word] for word in words]
    for count, place in enumerate(random.choice(len(words), len(words) // 20, replace=False)):
        other = str(random.choice(sorted(set(words) - {words[place]})))
        result[place] = [[], [other, words[place]], [other]][count % 3]
    return [word for group in result for word in group]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", type=Path)
    parser.add_argument("data", help="whole recordings with transcripts")
    parser.add_argument("reference", type=Path, help="a CTM of the same words")
    given = parser.parse_args()
    recogniser = api.Recogniser(given.system)
    utterances = utterances_of(given.data)
    true = read_ctm(given.reference)
    by_file = [[word for word in true if word.file == one.recording] for one in utterances]
    found = [word for aligned in recogniser.align_all(given.data) for word in aligned.words]
    report("File by file", [word for words in by_file for word in words], found)

    samples, starts = joined(utterances)
    moved = [
        CtmWord("", "", start + word.start, start + word.end, word.word)
        for start, words in zip(starts, by_file, strict=True)
        for word in words
    ]
    words = [word.word for word in moved]
    texts = {"As one recording": words} | {
        f"With faults {n}": with_faults(words, n) for n in (1, 2, 3)
    }
    for title, text in texts.items():
        report(
            title, moved, recogniser.align(samples, " ".join(text), rate=utterances[0].rate).words
        )


if __name__ == "__main__":
    main()
