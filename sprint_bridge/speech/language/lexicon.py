"""Pronunciation lexicons: CMU and Kaldi dictionaries to read, and Bliss to read and write."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

from sprint_bridge.nn.data.markers import is_marker
from sprint_bridge.speech.language.dictionary import dictionary_entries, word_list
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.held_file import Readable
from sprint_bridge.util.text import read_text, read_xml

Pronunciations: TypeAlias = Mapping[str, Sequence[tuple[str, ...]]]

SILENCE = "[SILENCE]"
BLANK = "[BLANK]"
_SILENT_PRONUNCIATIONS = {("sil",), ("SIL",), ("<sil>",)}


@dataclass
class Lexicon:
    """What a lexicon file says about words."""

    words: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)
    # Further spellings of a word, and with "" as their word those that stand for silence.
    aliases: dict[str, str] = field(default_factory=dict)
    # Only a Bliss lexicon has these: its phonemes in order, those of silence and blank, and the
    # words that the language model and the error rate see as other tokens, as several or as none.
    inventory: list[str] = field(default_factory=list)
    special_phonemes: dict[str, str] = field(default_factory=dict)
    tokens: dict[str, tuple[str, ...]] = field(default_factory=dict)
    evaluation: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def add(self, word: str, phonemes: tuple[str, ...]) -> None:
        if phonemes not in self.words.setdefault(word, []):
            self.words[word].append(phonemes)

    def normaliser(self) -> TextNormaliser:
        return TextNormaliser(tuple(self.words), dict(self.aliases), dict(self.evaluation))

    def joined(self, other: "Lexicon") -> "Lexicon":
        """Returns the words of both. Where both say something of a word, `other` counts."""
        return Lexicon(
            words=self.words | other.words,
            aliases=self.aliases | other.aliases,
            tokens=self.tokens | other.tokens,
            evaluation=self.evaluation | other.evaluation,
        )

    def is_printed(self, word: str) -> bool:
        """Says whether it is neither a marker nor a word that error rates pass over."""
        return not is_marker(word) and self.evaluation.get(word) != ()

    def tokens_of(self, word: str) -> tuple[str, ...]:
        return self.tokens.get(word, (word,))


def read_lexicon(path: Readable, may_be_word_list: bool = False) -> Lexicon:
    """A model of letters needs no pronunciations, so its lexicon `may_be_word_list`."""
    text = read_text(path, "lexicon")
    is_bliss = re.match(r"\s*<(\?xml|!--|lexicon\b)", text)
    lexicon = _bliss(path) if is_bliss else _dictionary(text, path, may_be_word_list)
    if not lexicon.words:
        raise DataError(f"The lexicon {path} has no word with a pronunciation.")
    return lexicon


def bliss_lexicon(
    inventory: Sequence[str],
    words: Pronunciations,
    tokens: Mapping[str, Sequence[str]],
    pause: tuple[str, str],
    in_context: bool = False,
    evaluation: Mapping[str, Sequence[str]] | None = None,
) -> bytes:
    """Returns the XML file's content.

    Args:
        tokens: what the language model sees of a word, if not the word itself.
        pause: SILENCE or BLANK, and its phoneme.
        in_context: whether the other phonemes depend on their neighbours.
        evaluation: what an error rate counts for a word, if not the word itself.
    """

    def lemma(orth: str, phonemes: Sequence[Sequence[str]], rest: str, special: str = "") -> str:
        # The empty spelling lets silence stand between any two words.
        parts = [f"<orth>{escape(orth)}</orth>", "<orth/>" if special == "silence" else ""]
        parts += [f"<phon>{escape(' '.join(spoken))}</phon>" for spoken in phonemes]
        attribute = f' special="{special}"' if special else ""
        return f"  <lemma{attribute}>{''.join(parts)}{rest}</lemma>"

    def sequence(tag: str, word: str, seen: Sequence[str]) -> str:
        content = "".join(f"<tok>{escape(token)}</tok>" for token in seen)
        return "" if list(seen) == [word] else f"<{tag}>{content}</{tag}>"

    def uncounted(*seen: str) -> str:
        return sequence("synt", "", seen) + "<eval/>"

    lines = ['<?xml version="1.0" encoding="UTF-8"?>', "<lexicon>", "  <phoneme-inventory>"]
    for symbol in inventory:
        variation = "context" if in_context and symbol != pause[1] else "none"
        parts = f"<symbol>{escape(symbol)}</symbol><variation>{variation}</variation>"
        lines.append(f"    <phoneme>{parts}</phoneme>")
    lines += [
        "  </phoneme-inventory>",
        lemma(pause[0], [pause[1:]], uncounted(), pause[0].strip("[]").lower()),
        lemma("[SENTENCE-BEGIN]", [], uncounted("<s>"), "sentence-begin"),
        lemma("[SENTENCE-END]", [], uncounted("</s>"), "sentence-end"),
    ]
    for word, pronunciations in words.items():
        counted = () if is_marker(word) else (evaluation or {}).get(word, [word])
        rest = sequence("synt", word, tokens.get(word, [word])) + sequence("eval", word, counted)
        lines.append(lemma(word, pronunciations, rest))
    return "\n".join([*lines, "</lexicon>", ""]).encode()


def _bliss(path: Readable) -> Lexicon:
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
            elif special == "nonword":
                lexicon.tokens.setdefault(word, ())
            if (evaluation := lemma.find("eval")) is not None:
                counted = tuple(map(" ".join, _fields(evaluation, "tok")))
                lexicon.evaluation.setdefault(word, counted)
            elif special:  # RASR gives a special lemma no token of its own.
                lexicon.evaluation.setdefault(word, ())
            for phonemes in pronunciations:
                lexicon.add(word, phonemes)
    return lexicon


def _fields(parent: Element, tag: str) -> list[tuple[str, ...]]:
    """Returns the text of each child that has any, split at blanks."""
    texts = (child.text or "" for child in parent.findall(tag))
    return [tuple(text.split()) for text in texts if text.strip()]


def _dictionary(text: str, path: Readable, may_be_word_list: bool) -> Lexicon:
    lexicon = Lexicon()
    listed = word_list(text) if may_be_word_list else []
    for word, phonemes in listed or dictionary_entries(text, Path(str(path))):
        if phonemes in _SILENT_PRONUNCIATIONS:
            lexicon.aliases[word] = ""
        elif phonemes:
            lexicon.add(word, phonemes)
        else:
            lexicon.words.setdefault(word, [])
    return lexicon
