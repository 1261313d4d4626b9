"""A user's data, lexicon and language model, checked together before any work starts."""

import hashlib
import itertools
import re
import statistics
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from sprint_bridge.audio.front_end import FRAMES_PER_SECOND
from sprint_bridge.corpus.bliss import escaped
from sprint_bridge.corpus.checks import CUT_THEM, by_audio_file, with_samples
from sprint_bridge.corpus.problems import Problems
from sprint_bridge.corpus.sources import read_utterances
from sprint_bridge.corpus.utterances import Utterance
from sprint_bridge.errors import some_of
from sprint_bridge.formats.cart import STATES_PER_PHONE
from sprint_bridge.language.arpa import NgramModel, read_arpa
from sprint_bridge.language.estimation import model_of_text, model_of_transcripts, read_lines
from sprint_bridge.language.lexicon import NO_WORDS, Lexicon, read_lexicon
from sprint_bridge.language.spelling import Spellings, is_marker, letters, words_without_lexicon
from sprint_bridge.language.tokens import own_tokens, tokens_in_model
from sprint_bridge.limits import MAX_FULL_SUM_PAIRS
from sprint_bridge.log import log
from sprint_bridge.recipe.guesses import Guesses, guess_unknown

_SHORTEST_SECONDS = 0.05
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")
_UNKNOWN = "Add them to the lexicon, or give --skip-unknown to leave their segments out."
_AMBIGUOUS = "Spell each in the transcripts as the lexicon does."


@dataclass(frozen=True)
class Sources:
    """The files as the user names them."""

    train: Path
    dev: Path
    lexicon: Path | None
    lm: Path | None
    audio_dir: str
    lm_text: Path | None = None
    lm_order: int | None = None
    guesses: Path | None = None  # the list of an earlier run, which the user may have corrected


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


@dataclass(frozen=True)
class Task:
    """All that a system is built from."""

    train: Part
    dev: Part
    lexicon: Lexicon
    lm: NgramModel = field(compare=False)
    lm_order: int
    # What the language model sees of each word that can be recognised: no, one or several tokens.
    tokens: dict[str, tuple[str, ...]]
    guesses: Guesses | None  # None if words are spelt by their characters

    @property
    def sample_rate(self) -> int:
        typical = statistics.median(utterance.rate for utterance in self.train.utterances)
        return 16000 if typical >= 16000 else 8000


def read_task(sources: Sources, by_characters: bool, skip_unknown: bool) -> Task:
    problems = Problems()
    train = read_utterances(str(sources.train), sources.audio_dir, problems, with_text=True)
    dev = read_utterances(str(sources.dev), sources.audio_dir, problems, with_text=True)
    lexicon = Lexicon()
    lm = None
    if sources.lexicon:
        with problems.caught("Unreadable lexicon"):
            lexicon = read_lexicon(sources.lexicon)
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
    spellings = lexicon.spellings()
    guesses = None
    if lexicon.words and not by_characters:
        texts = [] if skip_unknown else [utterance.text for utterance in train]
        needed = spellings.unknown(texts)
        wanted = [] if skip_unknown else spellings.unknown(lines)
        guesses = guess_unknown(needed, wanted, lexicon, sources.guesses, problems)
        if needed or wanted:
            lexicon = replace(lexicon, words=lexicon.words | guesses.words)
            spellings = lexicon.spellings()
    train_words = _transcripts(train, spellings, lexicon, problems)
    dev_words = _transcripts(dev, spellings, lexicon, problems)
    train_words = _trainable(train_words, lexicon, skip_unknown, problems)
    if dev_words and all(is_marker(word) for words in dev_words.values() for word in words):
        problems.add("A dev set without any word", str(sources.dev))
    if lines and lexicon.words:
        with problems.caught("Unusable text"):
            lm = model_of_text(lines, lexicon, sources.lm_order, list(dev_words.values()))
    tokens = tokens_in_model(lexicon, lm.words) if lm else own_tokens(lexicon)
    if lexicon.words and lm and not any(tokens.values()):
        source = sources.lm or sources.lm_text
        problems.add("A language model without any word of the lexicon", str(source))
    train_part = _checked("train", train_words, problems)
    dev_part = _checked("dev", dev_words, problems)
    _check_lengths(train_part, lexicon, problems)
    problems.raise_any()
    dev_counts = Counter(itertools.chain(*dev_part.transcripts)).most_common()
    if lost := [f"{w} ({n})" for w, n in dev_counts if w not in tokens and not is_marker(w)]:
        message = "Dev words that the lexicon or the language model lacks count as errors: %s."
        log.warning(message, some_of(lost, 20))
    lm = lm or model_of_transcripts(
        train_part.transcripts, tokens, sources.lm_order, dev_part.transcripts
    )
    return Task(
        train=train_part,
        dev=dev_part,
        lexicon=lexicon,
        lm=lm,
        lm_order=lm.order,
        tokens=tokens,
        guesses=guesses,
    )


def _spelled(given: Lexicon, texts: list[str], lm_words: list[str]) -> Lexicon:
    """Returns words by their letters. Those of letters that training lacks are left out."""
    spellings = given.spellings()
    parts = dict.fromkeys(part for text in texts for part in text.split())
    unknown = [part for part in parts if not all(words for _, words in spellings.matches(part))]
    spoken = [word for word in words_without_lexicon(unknown) if not spellings.candidates(word)]
    heard = {word for text in texts for word in spellings.words_of(text) if word in given.words}
    alphabet = {letter for word in (*heard, *spoken) for letter in letters(word)}
    lexicon = Lexicon(aliases=given.aliases, tokens=given.tokens)
    # A further word with the same letters could never be told from the first.
    taken = set(map(letters, NO_WORDS))
    for word in (*given.words, *spoken, *lm_words):
        sounds = letters(word)
        if sounds and alphabet.issuperset(sounds) and (word in given.words or sounds not in taken):
            lexicon.add(word, sounds)
            taken.add(sounds)
    return lexicon


def _transcripts(
    utterances: list[Utterance], spellings: Spellings, lexicon: Lexicon, problems: Problems
) -> dict[Utterance, list[str]]:
    transcripts = {}
    for utterance in by_audio_file(utterances):
        matches = spellings.matches(utterance.text)
        for spelling, words in matches:
            if len({frozenset(lexicon.words.get(word, ())) for word in words}) > 1:
                example = f"{spelling} ({' or '.join(words)})"
                problems.add("Spellings that fit words of different sound", example, _AMBIGUOUS)
        transcripts[utterance] = [words[0] if words else spelling for spelling, words in matches]
        if _CONTROL_CHARACTER.search("".join([*transcripts[utterance], utterance.speaker or ""])):
            problems.add("Transcripts or speakers with control characters", utterance.name)
    return transcripts


def _trainable(
    transcripts: dict[Utterance, list[str]],
    lexicon: Lexicon,
    skip_unknown: bool,
    problems: Problems,
) -> dict[Utterance, list[str]]:
    # An empty transcript may stand for speech that nobody wrote down, which is no silence.
    kept = {utterance: words for utterance, words in transcripts.items() if words}
    if empty := [utterance.name for utterance in transcripts if utterance not in kept]:
        log.warning("Not training on segments without words: %s.", some_of(empty))
    unknown = Counter(w for words in kept.values() for w in words if w not in lexicon.words)
    if not lexicon.words and kept:
        return kept  # The lexicon's own fault has been reported.
    if skip_unknown and unknown:
        count = len(kept)
        kept = {u: words for u, words in kept.items() if unknown.keys().isdisjoint(words)}
        log.warning("Leaving out %d segments with unknown words.", count - len(kept))
    else:
        for word, count in unknown.most_common():
            problems.add("Words that the lexicon lacks", f"{word} ({count} times)", _UNKNOWN)
    if transcripts and not kept:
        problems.add("No training segment is left", "each has no word, or an unknown one")
    return kept


def _checked(name: str, transcripts: dict[Utterance, list[str]], problems: Problems) -> Part:
    """Reads all audio once, as a header does not show that a file is damaged."""
    by_name = {utterance.name: words for utterance, words in transcripts.items()}
    digest = hashlib.sha256()
    utterances = []
    for utterance, samples in with_samples(transcripts, problems):
        words = by_name[utterance.name]
        if utterance.seconds < _SHORTEST_SECONDS or (words and not samples.any()):
            problems.add("Empty audio", f"{utterance.name} ({utterance.audio})")
        digest.update(repr((utterance.name, utterance.rate)).encode() + samples.tobytes())
        utterances.append(replace(utterance, text=" ".join(words)))
    return Part(name, utterances, [by_name[u.name] for u in utterances], digest.hexdigest())


def _check_lengths(train: Part, lexicon: Lexicon, problems: Problems) -> None:
    """The full sum keeps a number for each frame and each state of the transcript."""
    for utterance, words in zip(train.utterances, train.transcripts, strict=True):
        phonemes = sum(len(spoken) for word in words for spoken in lexicon.words.get(word, ()))
        states = STATES_PER_PHONE * phonemes + len(words) + 1
        if utterance.seconds * FRAMES_PER_SECOND * states > MAX_FULL_SUM_PAIRS:
            example = f"{utterance.name} ({utterance.seconds:.0f} s, {len(words)} words)"
            remedy = f"{CUT_THEM} The limit is about four minutes."
            problems.add("Segments too long to train on", example, remedy)
