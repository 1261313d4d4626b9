"""Makes a system of a ready CTC model, without training."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sprint_bridge.errors import ConfigError
from sprint_bridge.formats import system
from sprint_bridge.formats.atomic import written_aside
from sprint_bridge.formats.onnx_file import is_onnx
from sprint_bridge.formats.prior import write_log_prior
from sprint_bridge.language.arpa import unigram_model, write_arpa
from sprint_bridge.language.lexicon import Lexicon
from sprint_bridge.language.spelling import folded
from sprint_bridge.log import ensure_logging
from sprint_bridge.pretrained.loading import load_ctc_model
from sprint_bridge.pretrained.vocabulary import Vocabulary
from sprint_bridge.recogniser.updating import update
from sprint_bridge.scoring.naming import Overrides
from sprint_bridge.search.config import write_search_config
from sprint_bridge.search.scales import Beam, Scales
from sprint_bridge.search.system_words import (
    BLANK_SYMBOL,
    SEPARATOR_SYMBOL,
    SystemWords,
    symbol_of,
)
from sprint_bridge.search.topology import CtcTopology
from sprint_bridge.tasks.onnx_import import OnnxImport

_PRECISION = "int8"
_CONFIDENCE = (-3.2, 5.5, 3.0, -0.6)  # fitted for wav2vec2-base-960h with a trigram
_FREE_BEAM = Beam(threshold=10, size=100)


def import_model(
    name: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    lm: str | os.PathLike[str] | None = None,
    lexicon: str | os.PathLike[str] | None = None,
    language: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    front_end: str | Mapping[str, Any] | None = None,
    options: Overrides = None,
) -> None:
    """Writes a system for `Recogniser`. Without `lm` and `lexicon` it spells freely.

    >>> import_model("facebook/wav2vec2-base-960h", "system")

    Args:
        name: a model of the wav2vec 2.0 family on huggingface.co, its folder, or an ONNX file.
        lm: an ARPA model, whose words are then the only ones.
        lexicon: the words, or their pronunciations if the model's labels are phonemes.
        language: picks one of MMS, by a code such as `fra`.
        labels: for ONNX, a vocabulary file with all outputs in their order, the blank too.
        front_end: for ONNX, the option of that name, as a dictionary or as JSON.
        options: for ONNX, `blank` and those that say how to read the model.
    """
    ensure_logging()
    target = Path(output)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ConfigError(f"{target} exists. Give --output a new folder, or use `update` on it.")
    if is_onnx(name):
        if not (labels and front_end) or language:
            raise ConfigError("An ONNX model needs --labels and --front-end, and no --language.")
        model = OnnxImport(Path(name), labels, front_end, options, has_lexicon=bool(lexicon))
        vocabulary: Vocabulary | None = model.vocabulary
        save = model.save
    elif labels or front_end or options:
        raise ConfigError("--labels, --front-end and --options are for ONNX. Leave them out.")
    else:
        published = load_ctc_model(name, language)
        vocabulary = published.vocabulary

        def save(folder: Path) -> None:
            published.save(folder / system.MODEL)

    assert vocabulary
    with written_aside(target / system.FOLDER) as folder:
        folder.mkdir()
        save(folder)
        classes = len(vocabulary.labels)
        write_log_prior(folder / system.PRIOR, np.full(classes, -np.log(classes)))
        inventory = _inventory(vocabulary)
        SystemWords(Lexicon(), inventory, True, marks_ends=False).write(folder / system.WORDS)
        _write_free_search(folder, vocabulary, inventory)
        precision = "float32" if is_onnx(name) else _PRECISION
        description = system.Description(
            "ctc", precision, vocabulary.word_separator, spells_freely=True, confidence=_CONFIDENCE
        )
        description.write(folder)
        if lm or lexicon:
            update(folder, lm=lm, lexicon=lexicon)


def _inventory(vocabulary: Vocabulary) -> list[str]:
    """Words are spelt in small letters, so a capital stands for those if the model has none."""
    symbols = [
        symbol_of(label if folded(label) in vocabulary.labels else folded(label))
        for label in vocabulary.labels
    ]
    symbols = [one if symbols.index(one) == at else f"[{at}]" for at, one in enumerate(symbols)]
    symbols[vocabulary.blank] = BLANK_SYMBOL
    if vocabulary.word_separator is not None:
        symbols[vocabulary.word_separator] = SEPARATOR_SYMBOL
    return symbols


def _write_free_search(folder: Path, vocabulary: Vocabulary, inventory: list[str]) -> None:
    """Each label is a word of the search, and `Recogniser` joins them."""
    letters = Lexicon(inventory=inventory, special_phonemes={"blank": BLANK_SYMBOL})
    for index, label in enumerate(vocabulary.labels):
        if index != vocabulary.blank:
            word = f"[{index}]" if index in vocabulary.markers else label
            word = system.SPACE if index == vocabulary.word_separator or label.isspace() else word
            letters.add(word, (inventory[index],))
            letters.tokens[word] = ("letter",)
    (folder / system.LEXICON).write_bytes(CtcTopology(letters).search_lexicon())
    write_arpa(folder / system.LM, unigram_model({"letter": 1}, 1))
    write_search_config(folder / system.SEARCH_CONFIG, Scales(lm=0), _FREE_BEAM)
