"""Grapheme-to-phoneme conversion (G2P) by a joint-sequence model, trained on a lexicon."""

import functools
import io
import json
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from sprint_bridge.nn.data.markers import is_marker
from sprint_bridge.speech.language.g2p_alignment import Entry, align_letters
from sprint_bridge.speech.language.g2p_search import GraphoneSearch
from sprint_bridge.speech.language.lexicon import Pronunciations
from sprint_bridge.speech.language.ngram_tree import BEGIN, END, FIRST_TOKEN, joined
from sprint_bridge.speech.language.spelling import SILENT_SIGNS, folded, is_optional_sign
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.held_file import Readable

_FORMAT = 1
_MIN_WORDS = 50
_MAX_PHONEME_ERROR_RATE = 0.25
_FOLDS = 10
_HELD_OUT_WORDS = 500
_MAX_WORD_LETTERS = 200
# Digits and other signs are letters, as tone numbers are, if this share of the words has any.
_LETTER_SHARE = 0.01


class G2pTrainingError(DataError):
    """The lexicon does not predict its own held-out words."""


@dataclass(frozen=True, eq=False)
class G2pModel:
    """Predicts the pronunciations of OOV words. `train_g2p` and `read_g2p` make one.

    Args:
        graphones: each is one letter with the phonemes that it stands for.
        text: the lexicon as graphones [N]. It is much smaller than its n-gram model.
        error_rate: of the phonemes, on held-out words.
    """

    graphones: list[Entry]
    text: Array
    error_rate: float

    def predict(self, words: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """Leaves out markers, and words with letters or digits that the lexicon does not teach."""
        return _predictions(self._search, words)

    def write(self, path: Path) -> None:
        header = {"format": _FORMAT, "graphones": self.graphones, "error_rate": self.error_rate}
        content = io.BytesIO()
        np.savez_compressed(content, header=json.dumps(header), text=self.text)
        write_file(path, content.getvalue())

    @functools.cached_property
    def _search(self) -> GraphoneSearch:
        return GraphoneSearch(self.graphones, self.text)


def train_g2p(words: Pronunciations) -> G2pModel:
    """Raises G2pTrainingError if over a quarter of the held-out phonemes come out wrong."""
    spelt = _by_letters(words)
    entries = [(letters, phonemes[::-1]) for letters in spelt for phonemes in spelt[letters]]
    graphones, sequences = align_letters(entries) if entries else ([], {})
    spellings = [entries[index][0] for index in sequences]
    if (count := len(set(spellings))) < _MIN_WORDS:
        raise G2pTrainingError(
            f"The lexicon is too small to train G2P on: it has {count} usable words, "
            f"and at least {_MIN_WORDS} are needed."
        )
    text = joined([FIRST_TOKEN + number for number in one] for one in sequences.values())
    rate = _held_out_error_rate(graphones, text, spellings, spelt)
    if rate > _MAX_PHONEME_ERROR_RATE:
        raise G2pTrainingError(
            f"The lexicon is too small or too irregular to train G2P on: "
            f"{100 * rate:.0f} % of the phonemes of its held-out words come out wrong, and at "
            f"most {100 * _MAX_PHONEME_ERROR_RATE:.0f} % may."
        )
    return G2pModel(graphones, text, rate)


def read_g2p(path: Readable) -> G2pModel:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            header = json.loads(stored["header"].item())
            text = stored["text"].astype(np.int32, casting="safe")
        if header["format"] > _FORMAT:
            raise DataError(f"{path} is of a newer release. Upgrade sprint_bridge.")
        graphones = [(letter, tuple(phonemes)) for letter, phonemes in header["graphones"]]
        is_in_range = text.min() >= 0 and text.max() < FIRST_TOKEN + len(graphones)
        if not (is_in_range and text.ndim == 1 and text[0] == BEGIN and text[-1] == END):
            raise ValueError("its text does not fit its graphones")
        return G2pModel(graphones, text, float(header["error_rate"]))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} is damaged ({error}). Run `build` again.") from error


def phoneme_errors(predicted: Sequence[str], right: Iterable[Sequence[str]]) -> tuple[int, int]:
    """Returns the edits to the nearest of a word's pronunciations, and that one's length."""
    return min((Levenshtein.distance(predicted, phonemes), len(phonemes)) for phonemes in right)


def _letters(word: str) -> str:
    """Accents and the parts of Hangul become letters of their own, so that rare ones are known.

    The model reads backwards, since endings say more about what precedes them than the reverse.
    """
    return unicodedata.normalize("NFD", folded(word))[::-1]


def _by_letters(words: Pronunciations) -> dict[str, list[tuple[str, ...]]]:
    """Without words such as `3d` and `a&m`, unless they are common: those teach no reading."""
    spelt: dict[str, list[tuple[str, ...]]] = {}
    for word, pronunciations in words.items():
        if not is_marker(word) and (letters := _letters(word)):
            known = spelt.setdefault(letters, [])
            known += [phonemes for phonemes in pronunciations if phonemes not in known]
    counts = Counter(letter for letters in spelt for letter in letters)
    signs = {letter for letter in counts if unicodedata.category(letter)[0] not in "LM"}
    rare = {sign for sign in signs if counts[sign] < _LETTER_SHARE * len(spelt)}
    rare -= set(SILENT_SIGNS)
    return {letters: spoken for letters, spoken in spelt.items() if rare.isdisjoint(letters)}


def _predictions(search: GraphoneSearch, words: Iterable[str]) -> dict[str, tuple[str, ...]]:
    readable = {}
    for word in words:
        letters = [one for one in _letters(word) if search.knows(one) or not is_optional_sign(one)]
        if (
            not is_marker(word)
            and len(letters) <= _MAX_WORD_LETTERS
            and all(map(search.knows, letters))
        ):
            readable[word] = "".join(letters)
    found = zip(readable, search.phonemes(list(readable.values())), strict=True)
    return {word: phonemes[::-1] for word, phonemes in found if phonemes}


def _held_out_error_rate(
    graphones: list[Entry], text: Array, spellings: list[str], spelt: Pronunciations
) -> float:
    """Holds out one part after another, until enough words have been judged.

    Args:
        spellings: the letters of each sentence of `text`.
    """
    order = sorted(spelt, key=lambda letters: zlib.crc32(letters.encode()))
    size = min(len(order) // _FOLDS, _HELD_OUT_WORDS)
    sentences = np.cumsum(text == BEGIN) - 1
    counts = []
    for start in range(0, min(len(order), _HELD_OUT_WORDS), size):
        held_out = set(order[start : start + size])
        is_kept = np.array([letters not in held_out for letters in spellings])
        search = GraphoneSearch(graphones, text[is_kept[sentences]])
        predicted = _predictions(search, [letters[::-1] for letters in held_out])
        # A word with a letter that no other has gets no prediction, rather than a wrong one.
        counts += [phoneme_errors(one, spelt[word[::-1]]) for word, one in predicted.items()]
    errors, phonemes = np.sum(counts, axis=0) if counts else (1, 1)
    return float(errors / phonemes)
