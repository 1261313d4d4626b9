"""A user's data, lexicon and language model, checked together before any work starts."""

import itertools
import re
import statistics
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from sprint_bridge.nn.data.markers import is_marker
from sprint_bridge.speech.building.audio_index import AudioIndex
from sprint_bridge.speech.building.cutting import cut_long
from sprint_bridge.speech.building.data_sets import DataSet, check_lengths, checked_set
from sprint_bridge.speech.building.oov_words import OovWords, pronounce_oov_words
from sprint_bridge.speech.building.plan import Plan
from sprint_bridge.speech.corpus.checks import by_audio_file
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.sources import read_utterances
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.language.arpa import NgramModel, read_arpa
from sprint_bridge.speech.language.estimation import model_of_text, model_of_transcripts, read_lines
from sprint_bridge.speech.language.lexicon import Lexicon, read_lexicon
from sprint_bridge.speech.language.normaliser import NO_WORDS, TextNormaliser
from sprint_bridge.speech.language.punctuation import words_without_lexicon
from sprint_bridge.speech.language.spelling import letters
from sprint_bridge.speech.language.tokens import (
    own_tokens,
    tokens_in_model,
    unused_tokens,
    warn_of_unsayable,
)
from sprint_bridge.util.errors import some_of
from sprint_bridge.util.log import log

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")
_OOV_REMEDY = "Add them to the lexicon, or give --skip-unknown to leave their segments out."
_AMBIGUITY_REMEDY = "Spell each in the transcripts as the lexicon does."


@dataclass(frozen=True)
class Sources:
    """The files as the user names them."""

    train: Path
    dev: Path
    lexicon: Path | None
    lm: Path | None
    audio_dir: str
    oov_dictionary: Path | None = None  # of an earlier run, which the user may have corrected
    lm_text: Path | None = None
    lm_order: int | None = None


@dataclass(frozen=True)
class Task:
    """All that a system is built from."""

    train: DataSet
    dev: DataSet
    lexicon: Lexicon
    lm: NgramModel = field(compare=False)
    lm_order: int
    # What the language model sees of each word that can be recognised: no, one or several tokens.
    tokens: dict[str, tuple[str, ...]]
    oov_words: OovWords | None  # None if words are spelt by their characters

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
    train = _read_set(sources.train, sources.audio_dir, problems)
    dev = _read_set(sources.dev, sources.audio_dir, problems)
    lexicon = Lexicon()
    lm = None
    if sources.lexicon:
        with problems.caught("Unreadable lexicon"):
            lexicon = read_lexicon(sources.lexicon, may_be_word_list=by_characters)
    if sources.lm:
        with problems.caught("Unreadable language model"):
            lm = read_arpa(sources.lm)
    lines = []
    if sources.lm_text:
        with problems.caught("Unreadable text"):
            lines = read_lines(sources.lm_text)
    lm_words = lm.words if lm else []
    if by_characters:
        texts = [utterance.text for utterance in train]
        lexicon = _spelled(lexicon, texts, lm_words or words_without_lexicon(lines))
    for word, pronunciations in lexicon.words.items():
        if _CONTROL_CHARACTER.search("".join(itertools.chain([word], *pronunciations))):
            problems.add("Words or phonemes with control characters", repr(word))
    normaliser = lexicon.normaliser()
    oov_words = None
    if lexicon.words and not by_characters:
        texts = [] if skip_unknown else [utterance.text for utterance in train]
        needed = normaliser.oov_words(texts)
        wanted = [] if skip_unknown else normaliser.oov_words(lines)
        oov_words = pronounce_oov_words(needed, wanted, lexicon, sources.oov_dictionary, problems)
        if needed or wanted:
            lexicon = replace(lexicon, words=lexicon.words | oov_words.words)
            normaliser = lexicon.normaliser()
    train_words = _with_words(_transcripts(train, normaliser, lexicon, problems))
    dev_words = _transcripts(dev, normaliser, lexicon, problems)
    if lexicon.words and not skip_unknown:  # Else the lexicon's own fault has been reported.
        oov = Counter(w for w in itertools.chain(*train_words.values()) if w not in lexicon.words)
        for word, count in oov.most_common():
            problems.add("Words that the lexicon lacks", f"{word} ({count} times)", _OOV_REMEDY)
    if dev_words and all(is_marker(word) for words in dev_words.values() for word in words):
        problems.add("A dev set without any word", str(sources.dev))
    if lines and lexicon.words:
        with problems.caught("Unusable text"):
            lm = model_of_text(lines, lexicon, sources.lm_order, list(dev_words.values()))
    tokens = tokens_in_model(lexicon, lm.words) if lm else own_tokens(lexicon)
    if lexicon.words and lm and not any(tokens.values()):
        source = sources.lm or sources.lm_text
        problems.add("A language model without any word of the lexicon", str(source))
    elif lexicon.words:
        warn_of_unsayable(unused_tokens(lm_words, tokens.values()))
    index = index or AudioIndex()
    listed = {"train": train_words, "dev": dev_words}
    sets = [checked_set(name, words, index, problems) for name, words in listed.items()]
    problems.raise_any()

    train_set, dev_set = cut_long(sets, lexicon, cutting) if cutting else sets
    train_set = _without_oov_words(train_set, lexicon)
    if not train_set.utterances:
        problems.add("No training segment is left", "each has no word, or an OOV word")
    check_lengths(train_set, lexicon, problems)
    check_lengths(dev_set, lexicon, problems)
    problems.raise_any()
    dev_counts = Counter(itertools.chain(*dev_set.transcripts)).most_common()
    if lost := [f"{w} ({n})" for w, n in dev_counts if w not in tokens and not is_marker(w)]:
        message = "Dev words that the lexicon or the language model lacks count as errors: %s."
        log.warning(message, some_of(lost, 20))
    lm = lm or model_of_transcripts(
        train_set.transcripts, tokens, sources.lm_order, dev_set.transcripts
    )
    return Task(
        train=train_set,
        dev=dev_set,
        lexicon=lexicon,
        lm=lm,
        lm_order=lm.order,
        tokens=tokens,
        oov_words=oov_words,
    )


def _read_set(path: Path, audio_dir: str, problems: Problems) -> list[Utterance]:
    """Names audio files by their place in the corpus, so that moving it repeats no training."""
    root = path if path.is_dir() else path.parent
    return [
        replace(one, name=str(Path(one.name).relative_to(root)))
        if one.name == one.audio and Path(one.name).is_relative_to(root)
        else one
        for one in read_utterances(str(path), audio_dir, problems, with_text=True)
    ]


def _spelled(given: Lexicon, texts: list[str], lm_words: list[str]) -> Lexicon:
    """Returns words by their letters. Those of letters that training lacks are left out."""
    known = given.normaliser()
    new = [word for word in words_without_lexicon(texts) if known.oov_words([word])]
    normaliser = replace(known, vocabulary=(*given.words, *new))
    heard = dict.fromkeys(word for text in texts for word in normaliser.words(text))
    alphabet = {letter for word in heard for letter in letters(word)}
    lexicon = Lexicon(aliases=given.aliases, tokens=given.tokens, evaluation=given.evaluation)
    # A further word with the same letters could never be told from the first.
    taken = set(map(letters, NO_WORDS))
    for word in (*given.words, *heard, *lm_words):
        sounds = letters(word)
        if sounds and alphabet.issuperset(sounds) and (word in given.words or sounds not in taken):
            lexicon.add(word, sounds)
            taken.add(sounds)
    warn_of_unsayable(w for w in given.words if w not in lexicon.words and not is_marker(w))
    return lexicon


def _transcripts(
    utterances: list[Utterance], normaliser: TextNormaliser, lexicon: Lexicon, problems: Problems
) -> dict[Utterance, list[str]]:
    transcripts = {}
    for utterance in by_audio_file(utterances):
        words = normaliser.read(utterance.text)
        for word in words:
            if len({frozenset(lexicon.words.get(one, ())) for one in word.candidates}) > 1:
                example = f"{word.spelling} ({' or '.join(word.candidates)})"
                fault = "Spellings that fit words of different sound"
                problems.add(fault, example, _AMBIGUITY_REMEDY)
        transcripts[utterance] = [word.word for word in words]
        if _CONTROL_CHARACTER.search("".join([*transcripts[utterance], utterance.speaker or ""])):
            problems.add("Transcripts or speakers with control characters", utterance.name)
    return transcripts


def _with_words(transcripts: dict[Utterance, list[str]]) -> dict[Utterance, list[str]]:
    """An empty transcript may stand for speech that nobody wrote down, which is no silence."""
    if empty := [utterance.name for utterance, words in transcripts.items() if not words]:
        log.warning("Not training on segments without words: %s.", some_of(empty))
    return {utterance: words for utterance, words in transcripts.items() if words}


def _without_oov_words(train: DataSet, lexicon: Lexicon) -> DataSet:
    kept = [pair for pair in train.pairs if all(word in lexicon.words for word in pair[1])]
    if count := len(train.utterances) - len(kept):
        log.warning("Leaving out %d segments with OOV words.", count)
    return train.narrowed(kept) if count else train
