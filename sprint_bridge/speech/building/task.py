"""A user's data, lexicon and language model, checked together before any work starts."""

import os
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from sprint_bridge.nn.data.markers import is_marker
from sprint_bridge.speech.building import vocabulary as vocabularies
from sprint_bridge.speech.building.audio_index import AudioIndex
from sprint_bridge.speech.building.cutting import cut_long
from sprint_bridge.speech.building.data_sets import DataSet, check_lengths, checked_set
from sprint_bridge.speech.building.held_out import held_out
from sprint_bridge.speech.building.oov_words import pronounce_oov_words
from sprint_bridge.speech.building.plan import Plan
from sprint_bridge.speech.building.untranscribed import untranscribed_segments
from sprint_bridge.speech.building.vocabulary import Texts, Vocabulary
from sprint_bridge.speech.corpus.checks import by_audio_file
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.sources import Patterns, read_utterances
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.language.arpa import NgramModel, read_arpa
from sprint_bridge.speech.language.estimation import model_of_text, model_of_transcripts, read_lines
from sprint_bridge.speech.language.letter_to_sound import read_letter_to_sound
from sprint_bridge.speech.language.lexicon import Lexicon, read_lexicon
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.speech.language.numbers import has_digits
from sprint_bridge.speech.language.scripts import is_mostly_unspaced, lacks_spaces
from sprint_bridge.speech.language.tokens import (
    own_tokens,
    tokens_in_model,
    unused_tokens,
    warn_of_unsayable,
)
from sprint_bridge.speech.system.command_lists import is_command_list, listed_phrases
from sprint_bridge.util.errors import some_of
from sprint_bridge.util.log import log

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")
_AMBIGUITY_REMEDY = "Spell each in the transcripts as the lexicon does."
_NUMBER_REMEDY = "With --language, numbers are trained on as they are spoken."


@dataclass(frozen=True)
class Sources:
    """The files as the user names them."""

    train: Sequence[Path]
    dev: Path | None = None
    lexicon: Path | None = None
    lm: Path | None = None
    audio_dir: str = ""
    oov_dictionary: Path | None = None  # of an earlier run, which the user may have corrected
    lm_text: Path | None = None
    lm_order: int | None = None
    tiers: Patterns = ()
    letter_to_sound: Path | None = None
    language: str | None = None
    cut_with: Path | None = None
    untranscribed: Sequence[Path] = ()


@dataclass(frozen=True)
class Language:
    """A language model, and what it sees of each word that can be recognised: any tokens."""

    lm: NgramModel = field(compare=False)
    order: int
    tokens: dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Task:
    """All that a system is built from.

    Args:
        dev_language: lacks what only a held-out dev set has, so that its errors are honest.
        held_out: which part of the training data the dev set is, if the user gave none.
        is_unspaced: whether the transcripts have no spaces between words.
        phrases: the only sentences, if the language model is a list of commands.
    """

    train: DataSet
    dev: DataSet
    vocabulary: Vocabulary
    language: Language
    dev_language: Language
    held_out: str
    is_unspaced: bool
    phrases: list[tuple[str, ...]]
    untranscribed: DataSet | None = field(default=None, compare=False)

    @property
    def lexicon(self) -> Lexicon:
        return self.vocabulary.lexicon

    @property
    def sample_rate(self) -> int:
        typical = statistics.median(utterance.rate for utterance in self.train.utterances)
        return 16000 if typical >= 16000 else 8000


def read_task(
    sources: Sources,
    by_characters: bool,
    skip_unknown: bool,
    cutting: Plan | None = None,
    index: AudioIndex | None = None,
) -> Task:
    """`cutting` is an empty plan, in which long recordings are cut."""
    problems = Problems()
    listed = {"train": _read_set(sources.train, sources, problems)}
    listed |= {"dev": _read_set([sources.dev], sources, problems)} if sources.dev else {}
    given = Lexicon()
    if sources.lexicon:
        with problems.caught("Unreadable lexicon"):
            given = read_lexicon(sources.lexicon, may_be_word_list=by_characters)
    lm = None
    if sources.lm:
        with problems.caught("Unreadable language model"):
            lm = read_arpa(sources.lm)
    lines = []
    if sources.lm_text:
        with problems.caught("Unreadable text"):
            lines = read_lines(sources.lm_text)
    texts = Texts([one.text for one in listed["train"]], lines, lm.words if lm else [])
    vocabulary = _vocabulary(sources, given, texts, by_characters, skip_unknown, problems)
    lexicon = vocabulary.lexicon
    normaliser = lexicon.normaliser()
    words = {name: _transcripts(own, normaliser, lexicon, problems) for name, own in listed.items()}
    words["train"] = _with_words(words["train"])
    if words.get("dev") and all(map(is_marker, chain(*words["dev"].values()))):
        problems.add("A dev set without any word", str(sources.dev))
    if lines and lexicon.words:
        with problems.caught("Unusable text"):
            samples = list(words.get("dev", words["train"]).values())
            lm = model_of_text(lines, lexicon, sources.lm_order, samples)
    tokens = tokens_in_model(lexicon, lm.words) if lm else own_tokens(lexicon)
    if lexicon.words and lm and not any(tokens.values()):
        source = sources.lm or sources.lm_text
        problems.add("A language model without any word of the lexicon", str(source))
    elif lexicon.words:
        warn_of_unsayable(unused_tokens(texts.lm_words, tokens.values()))
    index = index or AudioIndex()
    sets = [checked_set(name, own, index, problems) for name, own in words.items()]
    unlabelled: dict[Utterance, list[str]] = {
        one: [] for one in by_audio_file(_read_set(sources.untranscribed, sources, problems, False))
    }
    audio = checked_set("untranscribed", unlabelled, index, problems) if unlabelled else None
    problems.raise_any()
    if audio:
        audio = untranscribed_segments(audio, [one for own in sets for one in own.utterances])

    if cutting:
        sets = cut_long(sets, normaliser, cutting, sources.cut_with, sources.language)
    sets[0] = _without_oov_words(sets[0], lexicon, sources.language, problems)
    for data_set in sets:
        check_lengths(data_set, lexicon, problems)
    problems.raise_any()
    train, dev, which = (sets[0], sets[1], "") if sources.dev else held_out(sets[0])
    if which:
        log.info("Held out as the dev set, with %.1f minutes: %s.", 60 * dev.hours, which)
    if lm:
        language = dev_language = Language(lm, lm.order, tokens)
    else:
        seen = {*given.words, *chain(*train.transcripts)}
        dev_tokens = {word: own for word, own in tokens.items() if word in seen or not which}
        language = dev_language = _estimated(train.transcripts, dev_tokens, sources.lm_order, dev)
        if which:
            language = _estimated(sets[0].transcripts, tokens, dev_language.order, dev)
    _warn_of_dev_words(dev, dev_language)
    is_unspaced = is_mostly_unspaced(texts.transcripts) and lacks_spaces(texts.transcripts)
    phrases = _commands(lines, replace(lexicon, words={w: lexicon.words[w] for w in tokens}), dev)
    return Task(train, dev, vocabulary, language, dev_language, which, is_unspaced, phrases, audio)


def _read_set(
    paths: Sequence[Path], sources: Sources, problems: Problems, with_text: bool = True
) -> list[Utterance]:
    """Names audio files by their place in the corpus, so that moving it repeats no training."""
    found: dict[str, Utterance] = {}
    places: dict[tuple[str, float, float, int | None, str], int] = {}
    for number, path in enumerate(paths, 1):
        root = os.path.join(path if path.is_dir() else path.parent, "")
        tiers = sources.tiers if with_text else ()
        for one in read_utterances(str(path), sources.audio_dir, problems, with_text, tiers):
            place = (os.path.abspath(one.audio), one.start, one.end, one.track, one.text)
            if places.setdefault(place, number) != number:
                flag = "--train" if with_text else "--untranscribed"
                problems.add(f"Segments that {flag} names twice", one.name)
            name = one.name.removeprefix(root) if one.name.startswith(one.audio) else one.name
            while name in found:
                name = f"{number}/{name}"
            found[name] = replace(one, name=name)
    return list(found.values())


def _vocabulary(
    sources: Sources,
    given: Lexicon,
    texts: Texts,
    by_characters: bool,
    skip_unknown: bool,
    problems: Problems,
) -> Vocabulary:
    table = {}
    if sources.letter_to_sound:
        with problems.caught("Unreadable letter-to-sound table"):
            table = read_letter_to_sound(sources.letter_to_sound)
    language = sources.language
    if by_characters:
        found = vocabularies.of_characters(given, texts, language)
    elif not sources.lexicon:
        found = vocabularies.of_spelling(texts, table, language)
    elif skip_unknown or not given.words:  # In the latter case, its fault has been reported.
        corrected = pronounce_oov_words([], given, sources.oov_dictionary, problems)
        found = Vocabulary(given, oov_words=corrected, language=language)
    else:
        earlier = sources.oov_dictionary
        found = vocabularies.of_dictionary(given, texts, table, language, earlier, problems)
    for word, pronunciations in found.lexicon.words.items():
        if _CONTROL_CHARACTER.search("".join(chain([word], *pronunciations))):
            problems.add("Words or phonemes with control characters", repr(word))
    return found


def _transcripts(
    utterances: list[Utterance], normaliser: TextNormaliser, lexicon: Lexicon, problems: Problems
) -> dict[Utterance, list[str]]:
    transcripts = {}
    for utterance in by_audio_file(utterances):
        words = [word for turn in utterance.spoken_turns for word in normaliser.read(turn.text)]
        for word in words:
            if len({frozenset(lexicon.words.get(one, ())) for one in word.candidates}) > 1:
                example = f"{word.spelling} ({' or '.join(word.candidates)})"
                fault = "Spellings that fit words of different sound"
                problems.add(fault, example, _AMBIGUITY_REMEDY)
        transcripts[utterance] = [word.word for word in words]
        speakers = (turn.speaker or "" for turn in utterance.spoken_turns)
        if _CONTROL_CHARACTER.search("".join([*transcripts[utterance], *speakers])):
            problems.add("Transcripts or speakers with control characters", utterance.name)
    return transcripts


def _with_words(transcripts: dict[Utterance, list[str]]) -> dict[Utterance, list[str]]:
    """An empty transcript may stand for speech that nobody wrote down, which is no silence."""
    if empty := [utterance.name for utterance, words in transcripts.items() if not words]:
        log.warning("Not training on segments without words: %s.", some_of(empty))
    return {utterance: words for utterance, words in transcripts.items() if words}


def _without_oov_words(
    train: DataSet, lexicon: Lexicon, language: str | None, problems: Problems
) -> DataSet:
    oov = Counter(word for word in chain(*train.transcripts) if word not in lexicon.words)
    remedy = _NUMBER_REMEDY if not language and any(map(has_digits, oov)) else ""
    kept = [pair for pair in train.pairs if oov.keys().isdisjoint(pair[1])]
    if not kept:
        problems.add("No training segment is left", "each has no word, or an OOV word", remedy)
    elif oov:
        message = "Leaving out %d segments with OOV words that have no pronunciation: %s. %s"
        named = some_of((word for word, _ in oov.most_common()), 20)
        log.warning(message.rstrip(), len(train.utterances) - len(kept), named, remedy)
    return train.narrowed(kept) if oov else train


def _estimated(
    transcripts: Sequence[Sequence[str]],
    tokens: dict[str, tuple[str, ...]],
    order: int | None,
    dev: DataSet,
) -> Language:
    lm = model_of_transcripts(transcripts, tokens, order, dev.transcripts)
    return Language(lm, lm.order, tokens)


def _commands(lines: Sequence[str], searched: Lexicon, dev: DataSet) -> list[tuple[str, ...]]:
    """A short text is a list of commands if the dev set says nothing else."""
    if not (lines and is_command_list(len(searched.words), lines)):
        return []
    phrases = listed_phrases(lines, searched.normaliser(), searched)
    said = {tuple(filter(searched.is_printed, words)) for words in dev.transcripts} - {()}
    if not said.issubset(phrases):
        return []
    message = "Speech other than these %d sentences is rejected. `update --no-reject` ends that."
    log.info(message, len(phrases))
    return phrases


def _warn_of_dev_words(dev: DataSet, language: Language) -> None:
    counts = Counter(chain(*dev.transcripts)).most_common()
    if lost := [f"{w} ({n})" for w, n in counts if w not in language.tokens and not is_marker(w)]:
        message = "Dev words that the lexicon or the language model lacks count as errors: %s."
        log.warning(message, some_of(lost, 20))
