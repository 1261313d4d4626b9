"""Pronunciation lexicons: CMU and Kaldi dictionaries to read, and Bliss to read and write."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from sprint_bridge.errors import DataError
from sprint_bridge.text import decode, read_bytes

Pronunciations: TypeAlias = Mapping[str, Sequence[tuple[str, ...]]]

SILENCE, BLANK = "[SILENCE]", "[BLANK]"
_SILENT_PRONUNCIATIONS = {("sil",), ("SIL",), ("<sil>",)}
_NUMBER = re.compile(r"\d*\.?\d+(e-?\d+)?", re.I)


@dataclass
class Lexicon:
    """What a lexicon file says about words."""

    words: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)
    # Further spellings of a word, and with "" as their word those that stand for silence.
    aliases: dict[str, str] = field(default_factory=dict)
    # Only a Bliss lexicon has these: its phonemes in order, those of silence and blank, and the
    # words that the language model spells in another way.
    inventory: list[str] = field(default_factory=list)
    special_phonemes: dict[str, str] = field(default_factory=dict)
    tokens: dict[str, str] = field(default_factory=dict)

    def add(self, word: str, phonemes: tuple[str, ...]) -> None:
        if phonemes not in self.words.setdefault(word, []):
            self.words[word].append(phonemes)


def read_lexicon(path: Path) -> Lexicon:
    content = read_bytes(path, "lexicon")
    text = decode(content)
    is_bliss = re.match(r"\s*<(\?xml|!--|lexicon\b)", text)
    lexicon = _bliss(content, path) if is_bliss else _dictionary(text, path)
    if not lexicon.words:
        raise DataError(f"The lexicon {path} has no word with a pronunciation.")
    return lexicon


def bliss_lexicon(
    inventory: Sequence[str],
    words: Pronunciations,
    tokens: Mapping[str, str],
    pause: tuple[str, str],
    in_context: bool = False,
) -> bytes:
    """Returns the XML file's content.

    Args:
        tokens: a word's spelling in the language model, or "" to keep it from that model.
        pause: SILENCE or BLANK, and its phoneme.
        in_context: whether the other phonemes depend on their neighbours.
    """

    def lemma(orth: str, phonemes: Sequence[Sequence[str]], rest: str, special: str = "") -> str:
        # The empty spelling lets silence stand between any two words.
        parts = [f"<orth>{escape(orth)}</orth>", "<orth/>" if special == "silence" else ""]
        parts += [f"<phon>{escape(' '.join(spoken))}</phon>" for spoken in phonemes]
        attribute = f' special="{special}"' if special else ""
        return f"  <lemma{attribute}>{''.join(parts)}{rest}</lemma>"

    def syntax(token: str) -> str:
        return f"<synt><tok>{escape(token)}</tok></synt>" if token else "<synt/><eval/>"

    lines = ['<?xml version="1.0" encoding="UTF-8"?>', "<lexicon>", "  <phoneme-inventory>"]
    for symbol in inventory:
        variation = "context" if in_context and symbol != pause[1] else "none"
        parts = f"<symbol>{escape(symbol)}</symbol><variation>{variation}</variation>"
        lines.append(f"    <phoneme>{parts}</phoneme>")
    lines += [
        "  </phoneme-inventory>",
        lemma(pause[0], [pause[1:]], syntax(""), pause[0].strip("[]").lower()),
        lemma("[SENTENCE-BEGIN]", [], syntax("<s>") + "<eval/>", "sentence-begin"),
        lemma("[SENTENCE-END]", [], syntax("</s>") + "<eval/>", "sentence-end"),
    ]
    for word, pronunciations in words.items():
        token = tokens.get(word, word)
        lines.append(lemma(word, pronunciations, "" if token == word else syntax(token)))
    return "\n".join([*lines, "</lexicon>", ""]).encode()


def _bliss(content: bytes, path: Path) -> Lexicon:
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise DataError(f"The lexicon {path} is not well-formed XML: {error}.") from error
    lexicon = Lexicon(inventory=[p.findtext("symbol", "").strip() for p in root.iter("phoneme")])
    for lemma in root.iter("lemma"):
        spellings = [" ".join(orth.text.split()) for orth in lemma.iter("orth") if orth.text]
        pronunciations = [tuple(phon.text.split()) for phon in lemma.iter("phon") if phon.text]
        if not (spellings and pronunciations and all(pronunciations)):
            continue
        if (special := lemma.get("special")) in ("silence", "blank"):
            lexicon.special_phonemes[special] = pronunciations[0][0]
            lexicon.aliases |= dict.fromkeys(spellings, "")
            continue
        lexicon.aliases |= dict.fromkeys(spellings[1:], spellings[0])
        if (syntax := lemma.find("synt")) is not None:
            lexicon.tokens[spellings[0]] = syntax.findtext("tok", "").strip()
        for phonemes in pronunciations:
            lexicon.add(spellings[0], phonemes)
    return lexicon


def _dictionary(text: str, path: Path) -> Lexicon:
    entries = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith(";;"):
            word, *fields = re.sub(r"\s#.*", "", line.strip()).split()
            entries.append((number, re.sub(r"(?<=.)\(\d+\)$", "", word), fields))
    plain = [fields for _, word, fields in entries if word[0] != "#"]
    # Kaldi's lexiconp.txt has a probability before the phonemes.
    first = int(all(len(fields) > 1 and _NUMBER.fullmatch(fields[0]) for fields in plain))
    known, lexicon = {phoneme for fields in plain for phoneme in fields}, Lexicon()
    for number, word, fields in entries:
        phonemes = tuple(fields[first:])
        # A word may start with `#` too; unlike a comment, it is followed by phonemes.
        if word[0] == "#" and not (phonemes and known.issuperset(phonemes)):
            continue
        if not phonemes:
            raise DataError(
                f"Line {number} of the lexicon {path} has no phonemes after {word[:40]!r}. "
                "A line is a word and its phonemes, with blanks or tabs between them."
            )
        if phonemes in _SILENT_PRONUNCIATIONS:
            lexicon.aliases[word] = ""
        else:
            lexicon.add(word, phonemes)
    return lexicon
