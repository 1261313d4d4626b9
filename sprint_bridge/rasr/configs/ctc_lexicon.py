"""The lexicon with which RASR's newer search decodes a CTC model, made from the model's labels."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sprint_bridge.nn.data.markers import is_marker
from sprint_bridge.nn.data.vocabulary import is_alphabet, separator_labels
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.language.alphabet import Alphabet
from sprint_bridge.speech.language.arpa import read_arpa
from sprint_bridge.speech.language.lexicon import BLANK, Lexicon, bliss_lexicon, read_lexicon
from sprint_bridge.util.errors import MAX_NAMED_WORDS, ConfigError, some_of
from sprint_bridge.util.log import log

_SPACE_LEMMA = "[SPACE]"


def ctc_lexicon(model: AcousticModel | None, lexicon: Path | None, lm: Path | None) -> bytes | None:
    """Returns nothing if `lexicon` is one already. Else the words are its, or those of `lm`.

    In the result, a phoneme is the number of its label.
    """
    by_letters = model is not None and is_alphabet(model.labels) and model.target == "orth"
    given = read_lexicon(lexicon, may_be_word_list=by_letters) if lexicon else Lexicon()
    if "blank" in given.special_phonemes:
        if model and (outputs := model.classes) != len(given.inventory):
            raise ConfigError(
                f"The lexicon {lexicon} has {len(given.inventory)} labels, but the model has "
                f"{outputs} outputs. Its inventory must list them in their order."
            )
        blank = given.inventory.index(given.special_phonemes["blank"])
        # Without `blank`, a model that shortens time is forwarded and exported as a hybrid.
        if model and model.blank != blank and (model.blank is not None or model.frame_step > 1):
            raise ConfigError(
                f"The blank of {lexicon} is class {blank}, but the model's is {model.blank}. "
                "Change the lexicon, or set `blank` in the model's config."
            )
        return None
    if model is None or not (lexicon or lm) or model.blank is None:
        raise ConfigError(
            "Give --model with the loss `ctc`, and --lexicon or --lm for the words. Any other "
            "model needs a Bliss --lexicon that has a `blank` lemma and its outputs as inventory."
        )
    target = model.target or "classes"
    others = [index for index in range(model.classes) if index != model.blank]
    has_names = model.graph.labels or target in model.graph.vocabularies
    symbols = [model.labels[index] for index in others] if has_names else None
    if symbols is None and target != "orth":
        raise ConfigError(
            f"The model has no names for the labels of `{target}`. Set `target_vocab`."
        )
    # Without a vocabulary, a label is a byte of UTF-8.
    labels = symbols or [chr(byte) for byte in range(min(len(others), 256))]
    numbers = {symbol: str(index) for index, symbol in zip(others, labels, strict=False)}
    spell = _speller(symbols, target)
    listed = given.words or {word: [] for word in (read_arpa(lm).words if lm else ())}
    words: dict[str, list[tuple[str, ...]]] = {}
    for word, pronunciations in listed.items():
        spellings = [one for one in spell(word, pronunciations) if numbers.keys() >= set(one)]
        if spellings:
            words[word] = [tuple(numbers[symbol] for symbol in one) for one in spellings]
    lost = [word for word in listed if word not in words and not is_marker(word)]
    if not words:
        raise ConfigError(
            f"The model's labels ({some_of(labels)}) spell none of the words ({some_of(lost)}). "
            "Give a --lexicon with pronunciations in those labels."
        )
    if lost:
        message = "Never recognised, as the model's labels cannot spell them: %s."
        log.warning(message, some_of(lost, MAX_NAMED_WORDS))
    # As RASR's `word-boundary`, it would be forced after the last word too.
    for space in separator_labels(labels)[:1]:
        words[_SPACE_LEMMA] = [(numbers[labels[space]],)]
    inventory = [str(index) for index in range(model.classes)]
    tokens = given.tokens | {_SPACE_LEMMA: ()}
    pause = (BLANK, str(model.blank))
    return bliss_lexicon(inventory, words, tokens, pause, evaluation=given.evaluation)


def _speller(
    symbols: list[str] | None, target: str
) -> Callable[[str, list[tuple[str, ...]]], Sequence[Sequence[str]]]:
    """Returns what gives a word's spellings in symbols, from it and from its pronunciations."""
    if symbols is None:
        return lambda word, _: [word.encode().decode("latin-1")]
    if target == "orth" and is_alphabet(symbols):
        alphabet, known = Alphabet(symbols, has_space=False), set(symbols)
        return lambda word, _: [word] if known.issuperset(word) else alphabet.spellings(word)
    return lambda word, pronunciations: list(dict.fromkeys([*pronunciations, (word,)]))
