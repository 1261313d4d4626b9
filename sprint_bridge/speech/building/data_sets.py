"""The training set and the dev set, checked against their audio."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from urllib.parse import unquote

from sprint_bridge.nn.frontends.front_end import FRAMES_PER_SECOND
from sprint_bridge.nn.io.bliss import escaped
from sprint_bridge.nn.io.cart import STATES_PER_PHONE
from sprint_bridge.speech.building.audio_index import AudioIndex
from sprint_bridge.speech.corpus.checks import UNREADABLE, by_audio_file, measured
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.util.limits import MAX_FULL_SUM_PAIRS

_MIN_SEGMENT_SECONDS = 0.05


@dataclass(frozen=True)
class DataSet:
    """Utterances, each with its words in the lexicon's spelling, and a digest of their audio."""

    name: str
    utterances: list[Utterance]
    transcripts: list[list[str]]  # A word may hold spaces, so `text` alone does not tell them.
    audio_digest: str
    left_out: tuple[str, ...] = ()  # the user's words that are in none of the utterances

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

    def narrowed(self, pairs: Sequence[tuple[Utterance, list[str]]]) -> "DataSet":
        """Takes some of its utterances, or stretches of them."""
        places = [(utterance.name, utterance.start, utterance.end) for utterance, _ in pairs]
        kept = Counter(word for _, words in pairs for word in words)
        return DataSet(
            name=self.name,
            utterances=[replace(utterance, text=" ".join(words)) for utterance, words in pairs],
            transcripts=[words for _, words in pairs],
            audio_digest=hashlib.sha256(repr((self.audio_digest, places)).encode()).hexdigest(),
            left_out=(*self.left_out, *(Counter(chain(*self.transcripts)) - kept).elements()),
        )


def utterance_name(segment_name: str) -> str:
    """Undoes `DataSet.segment_names`."""
    return unquote(segment_name.split("/")[1].removesuffix("-1.0"))


def checked_set(
    name: str, transcripts: Mapping[Utterance, list[str]], index: AudioIndex, problems: Problems
) -> DataSet:
    listed = {utterance.name: utterance for utterance in transcripts}
    facts = {utterance: index.known(utterance) for utterance in transcripts}
    for new in measured(by_audio_file(one for one in facts if not facts[one]), problems):
        with problems.caught(UNREADABLE):
            facts[listed[new.name]] = index.learn(listed[new.name], new)
    digest = hashlib.sha256()
    pairs = []
    for given, found in facts.items():
        if found:
            words = transcripts[given]
            utterance = replace(given, end=found.end, rate=found.rate, text=" ".join(words))
            utterance = replace(utterance, turns=given.spoken_turns)  # as they were written
            if utterance.seconds < _MIN_SEGMENT_SECONDS or (words and not found.has_sound):
                problems.add("Empty audio", f"{utterance.name} ({utterance.audio})")
            digest.update(repr((utterance.name, found.rate, found.digest)).encode())
            pairs.append((utterance, words))
    return DataSet(name, [u for u, _ in pairs], [words for _, words in pairs], digest.hexdigest())


def check_lengths(data_set: DataSet, lexicon: Lexicon, problems: Problems) -> None:
    """The full sum keeps a number for each frame and each state of the transcript."""
    for utterance, words in data_set.pairs:
        phonemes = sum(len(spoken) for word in words for spoken in lexicon.words.get(word, ()))
        states = STATES_PER_PHONE * phonemes + len(words) + 1
        if utterance.seconds * FRAMES_PER_SECOND * states > MAX_FULL_SUM_PAIRS:
            problems.add(
                "Segments with too many words to train on",
                f"{utterance.name} ({utterance.seconds:.0f} s, {len(words)} words)",
                "Check that each transcript belongs to its audio.",
            )
