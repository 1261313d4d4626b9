"""Makes a system of a pretrained CTC model, without training."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sprint_bridge.nn.data.markers import without_markers
from sprint_bridge.nn.data.vocabulary import has_pieces, separator_labels
from sprint_bridge.nn.io import system_files as files
from sprint_bridge.nn.io.onnx_file import is_onnx
from sprint_bridge.nn.io.prior import write_log_prior
from sprint_bridge.nn.pretrained.label_check import with_checked_labels
from sprint_bridge.nn.pretrained.loading import load_ctc_model
from sprint_bridge.nn.pretrained.model import Pretrained
from sprint_bridge.nn.pretrained.vocabulary import Vocabulary
from sprint_bridge.nn.scoring.naming import Overrides
from sprint_bridge.speech.language.arpa import read_arpa, unigram_model
from sprint_bridge.speech.language.lexicon import Lexicon, read_lexicon
from sprint_bridge.speech.language.scripts import is_mostly_unspaced
from sprint_bridge.speech.language.spelling import folded
from sprint_bridge.speech.search.scales import FREE_BEAM, Scales
from sprint_bridge.speech.search.system_words import (
    BLANK_SYMBOL,
    SEPARATOR_SYMBOL,
    SystemWords,
    symbol_of,
)
from sprint_bridge.speech.search.topology import CtcTopology
from sprint_bridge.speech.system.onnx_import import OnnxImport, read_onnx_model
from sprint_bridge.speech.system.parts import (
    LanguageModel,
    Part,
    SystemLexicon,
    SystemModels,
    Writer,
)
from sprint_bridge.speech.system.system import System, saving
from sprint_bridge.speech.system.system_language import Change, changed
from sprint_bridge.util.atomic import is_vacant
from sprint_bridge.util.errors import ConfigError, some_of
from sprint_bridge.util.log import ensure_logging

_PRECISION = "int8"
_CONFIDENCE_WEIGHTS = (-3.2, 5.5, 3.0, -0.6)  # fitted for wav2vec2-base-960h with a trigram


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
        lexicon: a list of words, or their pronunciations if the model's labels are phonemes.
        language: picks one of MMS, by a code such as `fra`.
        labels: for ONNX, a vocabulary file with all outputs in their order, the blank too.
        front_end: for ONNX, the option of that name, as a dictionary or as JSON.
        options: for ONNX, `blank` and those that say how to read the model.
    """
    ensure_logging()
    target = Path(output)
    _require_vacant(target)
    model: OnnxImport | Pretrained
    if is_onnx(name):
        if not (labels and front_end) or language:
            raise ConfigError("An ONNX model needs --labels and --front-end, and no --language.")
        model = read_onnx_model(Path(name), labels, front_end, options)
    elif labels or front_end or options:
        raise ConfigError("--labels, --front-end and --options are for ONNX. Leave them out.")
    else:
        model = with_checked_labels(load_ctc_model(name, language))
    vocabulary = model.vocabulary
    assert vocabulary
    # A published model of phonemes is also of use for its phonemes alone.
    needs_words = lm or is_onnx(name) or has_pieces(vocabulary.labels)
    if needs_words and not (lexicon or vocabulary.by_letters):
        raise ConfigError(
            f"The labels of {name} ({some_of(without_markers(vocabulary.labels), 10)}) are not "
            "letters. Give a --lexicon that spells the words in them."
        )
    system = _spelling_freely(model, vocabulary)
    if lm or lexicon:
        given = read_lexicon(Path(lexicon), vocabulary.by_letters) if lexicon else None
        system, _ = changed(
            system, Change(given, read_arpa(Path(lm)) if lm else None, is_first=True)
        )
    _require_vacant(target)  # A download may have taken long.
    with saving(target / files.FOLDER) as writer:
        writer.put(system)
        del system  # Compiling needs the memory of its language model.


def _require_vacant(target: Path) -> None:
    if not is_vacant(target, files.FOLDER):
        raise ConfigError(f"{target} exists. Give --output a new folder, or use `update` on it.")


def _spelling_freely(model: OnnxImport | Pretrained, vocabulary: Vocabulary) -> System:
    classes = len(vocabulary.labels)
    log_prior = np.full(classes, -np.log(classes))
    writers: dict[str, Writer] = {files.PRIOR: lambda path: write_log_prior(path, log_prior)}
    writers |= {files.MODEL: model.save} if isinstance(model, Pretrained) else model.files()
    words = SystemWords(Lexicon(), _inventory(vocabulary), vocabulary.by_letters, marks_ends=False)
    letters = CtcTopology(_free_lexicon(vocabulary, words.inventory))
    return System(
        description=files.Description(
            topology=letters.name,
            precision=_PRECISION if isinstance(model, Pretrained) else "float32",
            separator=vocabulary.word_separator,
            spells_freely=True,
            confidence=_CONFIDENCE_WEIGHTS,
            knows_noise=True,
            is_unspaced=is_mostly_unspaced(without_markers(vocabulary.labels)),
        ),
        models=SystemModels(writers),
        lexicon=SystemLexicon(Part.of(words, words.write)),
        language_model=LanguageModel.of(unigram_model({"letter": 1}, 1), letters.search_lexicon()),
        scales=Scales(lm=0),
        beam=FREE_BEAM,
    )


def _inventory(vocabulary: Vocabulary) -> list[str]:
    """An alphabet of capitals is stored in small letters, as `align` prints those."""
    labels = list(vocabulary.labels)
    small = [folded(label) for label in labels]
    is_capitals = "".join(without_markers(labels)).isupper() and "\u0130" not in labels
    if vocabulary.by_letters and is_capitals and len(set(small)) == len(small):
        labels = small
    symbols = [symbol_of(label) or f"[{index}]" for index, label in enumerate(labels)]
    symbols[vocabulary.blank] = BLANK_SYMBOL
    if vocabulary.word_separator is not None:
        symbols[vocabulary.word_separator] = SEPARATOR_SYMBOL
    return symbols


def _free_lexicon(vocabulary: Vocabulary, inventory: list[str]) -> Lexicon:
    """Each label is a word of the search, and `Recogniser` joins them."""
    spaces = {vocabulary.word_separator, *separator_labels(vocabulary.labels)}
    letters = Lexicon(inventory=inventory, special_phonemes={"blank": BLANK_SYMBOL})
    for index, label in enumerate(vocabulary.labels):
        if index != vocabulary.blank:
            word = f"[{index}]" if index in vocabulary.markers or not label else label
            word = files.SPACE if index in spaces or label.isspace() else word
            letters.add(word, (inventory[index],))
            letters.tokens[word] = ("letter",)
    return letters
