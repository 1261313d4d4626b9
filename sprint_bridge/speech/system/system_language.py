"""How `update` and `import` change what a system can say. It writes no file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sprint_bridge.nn.data.markers import without_markers
from sprint_bridge.nn.io.system_files import Description
from sprint_bridge.speech.language.arpa import NgramModel, unigram_model, with_words
from sprint_bridge.speech.language.estimation import model_of_text
from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.speech.language.spelling import Spellings
from sprint_bridge.speech.language.tokens import (
    own_tokens,
    tokens_in_model,
    unused_tokens,
    warn_of_unsayable,
)
from sprint_bridge.speech.search.scales import (
    FREE_BEAM,
    IMPORTED_SCALES,
)
from sprint_bridge.speech.search.system_words import SEPARATOR_SYMBOL, SystemWords
from sprint_bridge.speech.system.command_lists import is_command_list, listed_phrases
from sprint_bridge.speech.system.new_words import in_system_labels, pronounced
from sprint_bridge.speech.system.parts import LanguageModel, Part
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.errors import MAX_NAMED_WORDS, ConfigError, DataError, some_of
from sprint_bridge.util.log import log


@dataclass(frozen=True)
class Change:
    """What `update` is given, as read from its files.

    Args:
        reject: whether speech that the language model does not cover is to get no words. By
            default a new model does that if it is a list of commands.
        is_first: whether the lexicon is an import's. Its words are then the only ones, and
            those that the model cannot say are left out, where an update refuses them.
    """

    lexicon: Lexicon | None = None
    lm: NgramModel | None = None
    lm_text: Sequence[str] = ()
    lm_order: int | None = None
    words: Sequence[str] = ()
    reject: bool | None = None
    is_first: bool = False


@dataclass(frozen=True)
class Update:
    """What `update` has done.

    Attributes:
        words: how many the system can now say; if it `spells_freely`, how many it has stored.
        guessed: the pronunciations that G2P gave.
        unsayable: the words of the given lexicon or language model that have no pronunciation.
        rejects: whether speech that the language model does not cover gets no words.
    """

    words: int
    lm_order: int
    guessed: dict[str, tuple[str, ...]]
    unsayable: list[str]
    spells_freely: bool
    rejects: bool = False


def words_of(system: System) -> SystemWords:
    if system.lexicon.words is None:
        raise DataError(
            "The system has no words.json, being of release 0.2.0. Run `build` on it again."
        )
    return system.lexicon.words.read()


def changed(old: System, change: Change) -> tuple[System, Update]:
    """Only a new language model takes words away; all else adds to what the system can say."""
    old_words, spelt_freely = words_of(old), old.description.spells_freely
    given, unsayable = in_system_labels(change.lexicon or Lexicon(), old_words, change.is_first)
    listed = replace(old_words, lexicon=old_words.lexicon.joined(given))
    oov = listed.lexicon.normaliser().oov_words([*change.lm_text, *change.words])
    if change.lm and listed.spells_words:
        spellings = Spellings(listed.lexicon.words)
        oov += [word for word in change.lm.words if not spellings.candidates(word)]
    predicted = pronounced(oov, listed, old.lexicon.g2p.read() if old.lexicon.g2p else None)
    known = listed.adding(predicted)
    guessed = {} if known.by_letters else {word: spoken[0] for word, spoken in predicted.items()}
    added = _sayable(change.words, known)

    new = replace(old, lexicon=replace(old.lexicon, words=Part.of(known, known.write)))
    lm = change.lm
    if change.lm_text:
        lm = model_of_text(change.lm_text, known.lexicon, change.lm_order)
    if lm is None and spelt_freely and known.by_letters and not change.is_first:
        if change.reject:
            raise ConfigError("A system that spells freely has nothing to reject. Give --lm-text.")
        warn_of_unsayable(unsayable)
        done = Update(len(known.lexicon.words), 0, guessed, unsayable, spells_freely=True)
        hotwords = list(dict.fromkeys([*old.description.hotwords, *change.words]))
        return replace(new, description=replace(new.description, hotwords=hotwords)), done
    if lm is None:
        before = old_words.lexicon.words
        added += [w for w in given.words if spelt_freely or given.words[w] != before.get(w)]
    base = lm or (None if spelt_freely else old.language_model.ngrams.read())
    ngrams = _extended(base, known.lexicon, added)

    searched = _searched_words(known, ngrams)
    if not any(map(searched.tokens.get, searched.words)):
        raise DataError("The language model has no word that this system can pronounce.")
    unsayable += unused_tokens(lm.words if lm else (), map(searched.tokens_of, searched.words))
    unsayable = list(dict.fromkeys(unsayable))
    if change.lexicon or not change.lm_text:  # Else estimating has named them.
        warn_of_unsayable(unsayable)
    if absent := without_markers(word for word in given.words if word not in searched.words):
        message = "Never recognised, as the language model lacks them: %s. --words adds such words."
        log.warning(message, some_of(absent, MAX_NAMED_WORDS))
    count = len(searched.words.keys() - {SEPARATOR_SYMBOL})
    described = _with_rejection(old.description, change, known.lexicon, searched, added)
    if lm:  # Its words are the only ones, and the cost of spelling was tuned with the old one.
        described = replace(described, oov_cost=None, spelling_shift=())
    new, rejects = replace(new, description=described), described.rejects
    done = Update(count, ngrams.order, guessed, unsayable, spells_freely=False, rejects=rejects)
    return _with_lm(new, searched, ngrams), done


def _with_rejection(
    old: Description, change: Change, known: Lexicon, searched: Lexicon, added: Sequence[str]
) -> Description:
    """Is for a system that no longer spells freely. An added word is a phrase of its own."""
    is_new = bool(change.lm or change.lm_text or old.spells_freely)
    rejects = change.reject
    if rejects is None:
        rejects = (
            is_command_list(len(searched.words.keys() - {SEPARATOR_SYMBOL}), change.lm_text)
            if is_new
            else old.rejects
        )
    phrases = [] if is_new else list(map(tuple, old.phrases))
    if rejects and change.lm_text:
        phrases = listed_phrases(change.lm_text, known.normaliser(), searched)
    if phrases:
        words = ((word,) for word in added if word in searched.words and searched.is_printed(word))
        phrases = list(dict.fromkeys([*phrases, *words]))
    if rejects and is_new:
        listed = f"{len(phrases)} sentences" if phrases else "words"
        log.info("Speech other than these %s is rejected. `update --no-reject` ends that.", listed)
    return replace(old, rejects=rejects, phrases=phrases, hotwords=())


def _sayable(spellings: Sequence[str], known: SystemWords) -> list[str]:
    words = known.lexicon.normaliser().words(" ".join(spellings)) if spellings else []
    if lost := [w for w in words if not any(map(known.can_say, known.lexicon.words.get(w, ())))]:
        raise DataError(
            f"G2P finds no pronunciation for {some_of(lost, MAX_NAMED_WORDS)}. Write numbers "
            "out, or give it in --lexicon."
        )
    return words


def _extended(lm: NgramModel | None, lexicon: Lexicon, words: Sequence[str]) -> NgramModel:
    """Returns a language model that has these words too."""
    wanted = replace(lexicon, words={word: lexicon.words[word] for word in words})
    had: Mapping[str, Sequence[str]] = {}
    if lm and words:
        had = tokens_in_model(wanted, lm.words, is_quiet=True)
    tokens = [token for word, own in own_tokens(wanted).items() for token in had.get(word, own)]
    if lm:
        return with_words(lm, tokens)
    return unigram_model(dict.fromkeys(tokens, 1), max(len(tokens) // 5, 1))


def _searched_words(words: SystemWords, lm: NgramModel) -> Lexicon:
    """Returns those that have both a pronunciation and a probability, in the model's symbols."""
    tokens = tokens_in_model(words.lexicon, lm.words, is_quiet=True)
    lexicon = words.in_symbols(tokens, tokens)
    if SEPARATOR_SYMBOL in lexicon.inventory:
        # A model may give it twice, or before all words.
        lexicon.add(SEPARATOR_SYMBOL, (SEPARATOR_SYMBOL,))
        lexicon.tokens[SEPARATOR_SYMBOL] = ()
    return lexicon


def _with_lm(old: System, searched: Lexicon, lm: NgramModel) -> System:
    """A search of words needs other settings than free spelling, but a user's own stay."""
    topology = old.topology(searched, old.lexicon.tree.read() if old.lexicon.tree else None)
    new = replace(old, language_model=LanguageModel.of(lm, topology.search_lexicon()))
    if not old.description.spells_freely:
        return new
    scales = replace(old.scales, lm=old.scales.lm or IMPORTED_SCALES.lm)
    beam = old.beam.with_new_default(FREE_BEAM, topology.default_beam(scales.lm))
    description = replace(old.description, spells_freely=False)
    return replace(new, description=description, scales=scales, beam=beam)
