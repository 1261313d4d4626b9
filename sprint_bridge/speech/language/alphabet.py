"""Spells words in the labels of a model of letters."""

import unicodedata
from collections.abc import Iterable

from sprint_bridge.nn.data.markers import is_marker, without_markers
from sprint_bridge.speech.language.spelling import folded, is_optional_sign, letters
from sprint_bridge.util.typography import plain

SPACE = " "  # in a spelling, where the model may give its label between words
_DOTLESS_I = "\u0131"
_DOTTED_CAPITAL_I = "\u0130"


class Alphabet:
    """A model's letters, whichever letter case and Unicode form they have.

    Args:
        has_space: whether the model has a label between words.
    """

    def __init__(self, labels: Iterable[str], has_space: bool) -> None:
        self._has_space = has_space
        self._labels: dict[str, str] = {}
        for label in sorted(filter(str.strip, labels), key=lambda label: label != plain(label)):
            self._labels.setdefault(_decomposed(label), label)
        self._labels.pop("", None)  # an invisible one
        keys = without_markers(self._labels)
        self._max_length = max(map(len, keys), default=1)
        self._has_capitals = any(key != key.lower() for key in keys)
        self._is_turkish = any(_decomposed(one) in keys for one in (_DOTLESS_I, _DOTTED_CAPITAL_I))

    def spellings(self, word: str) -> list[tuple[str, ...]]:
        """Returns the ways in which the model may give a word; none if it lacks a letter.

        As in G2P, the accents, hyphens and apostrophes that it lacks are passed over.
        """
        if is_marker(word):
            return [letters(word)] if folded(word) in self._labels else []
        small = folded(word.replace("I", _DOTLESS_I) if self._is_turkish else word)
        capitals = self._upper(small)
        cased = []
        if self._has_capitals:
            with_sharp_s = "ß".join(map(self._upper, small.split("ß")))
            cased = [plain(word), self._upper(small[:1]) + small[1:], capitals, with_sharp_s]
        for may_drop in (False, True):
            # A model that was trained on capitals has SS for ß, though its labels are stored small.
            for forms in (dict.fromkeys([small, *cased]), [capitals.casefold()]):
                if found := [one for form in forms for one in self._spell(form, may_drop)]:
                    return list(dict.fromkeys(found))
        return []

    def _upper(self, small: str) -> str:
        return (small.replace("i", _DOTTED_CAPITAL_I) if self._is_turkish else small).upper()

    def _spell(self, form: str, may_drop: bool) -> list[tuple[str, ...]]:
        """A model may have a letter both whole and in parts, and may part a word at a hyphen."""
        text = _decomposed(form)
        lengths = range(1, self._max_length + 1)
        found = []
        for order in dict.fromkeys((lengths[::-1], lengths)):
            if labels := self._split(text, order, may_drop):
                joined = tuple(label for label in labels if label != SPACE)
                found += [joined, labels] if self._has_space else [joined]
        return found

    def _split(self, text: str, lengths: range, may_drop: bool) -> tuple[str, ...]:
        labels: list[str] = []
        while text:
            if key := next((text[:n] for n in lengths if text[:n] in self._labels), ""):
                labels.append(self._labels[key])
            elif text[0] != SPACE and not (may_drop and is_optional_sign(text[0])):
                return ()
            elif text[0] in " -_" and labels and labels[-1] != SPACE:
                labels.append(SPACE)
            text = text[len(key) or 1 :]
        return tuple(labels[:-1] if labels[-1:] == [SPACE] else labels)


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", plain(text))
