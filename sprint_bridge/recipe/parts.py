"""The training set and the dev set, checked against their audio."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sprint_bridge.audio.front_end import FRAMES_PER_SECOND
from sprint_bridge.corpus.bliss import escaped
from sprint_bridge.corpus.checks import UNREADABLE, measured
from sprint_bridge.corpus.problems import Problems
from sprint_bridge.corpus.utterances import Utterance
from sprint_bridge.formats.cart import STATES_PER_PHONE
from sprint_bridge.language.lexicon import Lexicon
from sprint_bridge.limits import MAX_FULL_SUM_PAIRS

_SHORTEST_SECONDS = 0.05


@dataclass(frozen=True)
class Part:
    """Utterances, each with its words in the lexicon's spelling, and a digest of their audio."""

    name: str
    utterances: list[Utterance]
    transcripts: list[list[str]]  # A word may hold spaces, so `text` alone does not tell them.
    audio_digest: str

    @property
    def segment_names(self) -> list[str]:
        """Returns what the system's corpus calls the utterances."""
        # RASR's parser would turn `&` in an attribute into `&#38;`.
        return [f"{self.name}/{escaped(u.name, '/#&')}-1.0/1" for u in self.utterances]

    @property
    def hours(self) -> float:
        return sum(utterance.seconds for utterance in self.utterances) / 3600

    @property
    def pairs(self) -> list[tuple[Utterance, list[str]]]:
        return list(zip(self.utterances, self.transcripts, strict=True))

    def narrowed(self, pairs: Sequence[tuple[Utterance, list[str]]]) -> "Part":
        """Takes some of its utterances, or stretches of them."""
        places = [(utterance.name, utterance.start, utterance.end) for utterance, _ in pairs]
        return Part(
            name=self.name,
            utterances=[replace(utterance, text=" ".join(words)) for utterance, words in pairs],
            transcripts=[words for _, words in pairs],
            audio_digest=hashlib.sha256(repr((self.audio_digest, places)).encode()).hexdigest(),
        )


def checked_part(name: str, transcripts: Mapping[Utterance, list[str]], problems: Problems) -> Part:
    """Reads all audio once, as a header does not show that a file is damaged."""
    by_name = {utterance.name: words for utterance, words in transcripts.items()}
    digest = hashlib.sha256()
    utterances = []
    for utterance in measured(transcripts, problems):
        words = by_name[utterance.name]
        with problems.caught(UNREADABLE):
            digest.update(repr((utterance.name, utterance.rate)).encode())
            has_sound = False
            for samples in utterance.blocks():
                digest.update(samples.tobytes())
                has_sound |= bool(samples.any())
            if utterance.seconds < _SHORTEST_SECONDS or (words and not has_sound):
                problems.add("Empty audio", f"{utterance.name} ({utterance.audio})")
            utterances.append(replace(utterance, text=" ".join(words)))
    return Part(name, utterances, [by_name[u.name] for u in utterances], digest.hexdigest())


def check_lengths(part: Part, lexicon: Lexicon, problems: Problems) -> None:
    """The full sum keeps a number for each frame and each state of the transcript."""
    for utterance, words in part.pairs:
        phonemes = sum(len(spoken) for word in words for spoken in lexicon.words.get(word, ()))
        states = STATES_PER_PHONE * phonemes + len(words) + 1
        if utterance.seconds * FRAMES_PER_SECOND * states > MAX_FULL_SUM_PAIRS:
            problems.add(
                "Long recordings in which the transcript's words were not found",
                f"{utterance.name} ({utterance.seconds:.0f} s, {len(words)} words)",
                "Check that they belong together, or cut them with a `segments` file into parts "
                "of at most a minute.",
            )
