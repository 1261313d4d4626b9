"""Pronunciation lexicons: CMU and Kaldi dictionaries to read, and Bliss to read and write."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

from sprint_bridge.errors import DataError
from sprint_bridge.language.dictionary import dictionary_entries
from sprint_bridge.language.spelling import Spellings, is_marker
from sprint_bridge.text import read_text, read_xml

Pronunciations: TypeAlias = Mapping[str, Sequence[tuple[str, ...]]]

SILENCE = "[SILENCE]"
BLANK = "[BLANK]"
# Spellings in a text that stand for no word, as a pause may be anywhere.
NO_WORDS = dict.fromkeys(("<s>", "</s>", SILENCE, BLANK, "!SIL", "<sil>"), "")
_SILENT_PRONUNCIATIONS = {("sil",), ("SIL",), ("<sil>",)}


@dataclass
class Lexicon:
    """What a lexicon file says about words."""

    words: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)
    # Further spellings of a word, and with "" as their word those that stand for silence.
    aliases: dict[str, str] = field(default_factory=dict)
    # Only a Bliss lexicon has these: its phonemes in order, those of silence and blank, and the
    # words that the language model sees as other tokens, as several or as none.
    inventory: list[str] = field(default_factory=list)
    special_phonemes: dict[str, str] = field(default_factory=dict)
    tokens: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def add(self, word: str, phonemes: tuple[str, ...]) -> None:
        if phonemes not in self.words.setdefault(word, []):
            self.words[word].append(phonemes)

    def spellings(self) -> Spellings:
        return Spellings(self.words, NO_WORDS | self.aliases)

    def tokens_of(self, word: str) -> tuple[str, ...]:
        return self.tokens.get(word, (word,))


def read_lexicon(path: Path) -> Lexicon:
    text = read_text(path, "lexicon")
    is_bliss = re.match(r"\s*<(\?xml|!--|lexicon\b)", text)
    lexicon = _bliss(path) if is_bliss else _dictionary(text, path)
    if not lexicon.words:
        raise DataError(f"The lexicon {path} has no word with a pronunciation.")
    return lexicon


def bliss_lexicon(
    inventory: Sequence[str],
    words: Pronunciations,
    tokens: Mapping[str, Sequence[str]],
    pause: tuple[str, str],
    in_context: bool = False,
) -> bytes:
    """Returns the XML file's content.

    Args:
        tokens: what the language model sees of a word, if not the word itself.
        pause: SILENCE or BLANK, and its phoneme.
        in_context: whether the other phonemes depend on their neighbours.
    """

    def lemma(orth: str, phonemes: Sequence[Sequence[str]], rest: str, special: str = "") -> str:
        # The empty spelling lets silence stand between any two words.
        parts = [f"<orth>{escape(orth)}</orth>", "<orth/>" if special == "silence" else ""]
        parts += [f"<phon>{escape(' '.join(spoken))}</phon>" for spoken in phonemes]
        attribute = f' special="{special}"' if special else ""
        return f"  <lemma{attribute}>{''.join(parts)}{rest}</lemma>"

    def syntax(*seen: str) -> str:
        return f"<synt>{''.join(f'<tok>{escape(token)}</tok>' for token in seen)}</synt>"

    lines = ['<?xml version="1.0" encoding="UTF-8"?>', "<lexicon>", "  <phoneme-inventory>"]
    for symbol in inventory:
        variation = "context" if in_context and symbol != pause[1] else "none"
        parts = f"<symbol>{escape(symbol)}</symbol><variation>{variation}</variation>"
        lines.append(f"    <phoneme>{parts}</phoneme>")
    lines += [
        "  </phoneme-inventory>",
        lemma(pause[0], [pause[1:]], syntax() + "<eval/>", pause[0].strip("[]").lower()),
        lemma("[SENTENCE-BEGIN]", [], syntax("<s>") + "<eval/>", "sentence-begin"),
        lemma("[SENTENCE-END]", [], syntax("</s>") + "<eval/>", "sentence-end"),
    ]
    for word, pronunciations in words.items():
        seen = tuple(tokens.get(word, [word]))
        rest = ("" if seen == (word,) else syntax(*seen)) + ("<eval/>" if is_marker(word) else "")
        lines.append(lemma(word, pronunciations, rest))
    return "\n".join([*lines, "</lexicon>", ""]).encode()


def _bliss(path: Path) -> Lexicon:
    root = read_xml(path, "lexicon")
    lexicon = Lexicon(inventory=[p.findtext("symbol", "").strip() for p in root.iter("phoneme")])
    for lemma in root.iter("lemma"):
        spellings = [" ".join(parts) for parts in _fields(lemma, "orth")]
        pronunciations = _fields(lemma, "phon")
        special = lemma.get("special", "")
        if special in ("silence", "blank") and pronunciations:
            lexicon.special_phonemes[special] = pronunciations[0][0]
        if special in ("silence", "blank", "sentence-begin", "sentence-end", "sentence-boundary"):
            lexicon.aliases |= dict.fromkeys(spellings, "")
        elif spellings and pronunciations:
            word = spellings[0]
            lexicon.aliases |= dict.fromkeys(spellings[1:], word)
            if (syntax := lemma.find("synt")) is not None:
                lexicon.tokens.setdefault(word, tuple(map("_".join, _fields(syntax, "tok"))))
            for phonemes in pronunciations:
                lexicon.add(word, phonemes)
    return lexicon


def _fields(parent: Element, tag: str) -> list[tuple[str, ...]]:
    """Returns the text of each child that has any, split at blanks."""
    texts = (child.text or "" for child in parent.findall(tag))
    return [tuple(text.split()) for text in texts if text.strip()]


def _dictionary(text: str, path: Path) -> Lexicon:
    lexicon = Lexicon()
    for word, phonemes in dictionary_entries(text, path):
        if phonemes in _SILENT_PRONUNCIATIONS:
            lexicon.aliases[word] = ""
        else:
            lexicon.add(word, phonemes)
    return lexicon
