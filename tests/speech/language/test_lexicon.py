"""Dictionaries and Bliss lexicons as their makers write them."""

from pathlib import Path

import pytest

from sprint_bridge.speech.language.lexicon import BLANK, Lexicon, bliss_lexicon, read_lexicon
from sprint_bridge.speech.language.tokens import tokens_in_model
from sprint_bridge.util.errors import DataError

KINDS = {
    "cmu": ";;; 1.0\na  AH\na(2)  EY\n#hash  AH EY # sign\n",
    "kaldi": "a 1.0 AH\na 0.5 EY\n# a comment\n#hash 1 AH EY\n!SIL 1.0 SIL\n",
    "whole probabilities": "a 1 AH\na 1 EY\n#hash 1 AH EY\n",
    "kaldi's silprob": "a 1 0.2 1.1 0.9 AH\na 1e-05 0.5 1 1 EY\n#hash 1 1 1 1 AH EY\n",
    "mfa, mixed": "a\t0.99\t0.2\t1.05\t0.97\tAH\na\tEY\n#hash\t0.5\tAH EY\n",
    "decimal commas": "a\t0,9\tAH\na\t0,1\tEY\n#hash\t1\tAH EY\n",
    "tab after the probability": "a 1.0\tAH\na 0.5\tEY\n#hash 1.0\tAH EY\n",
    "stray gap": "a AH\na EY\n#hash AH  EY\n",
    "csv": '\ufeffa,AH\r\n"a","EY"\r\n,\r\n#hash,AH EY\r\na,AH\r\n',
    "semicolons": "a;0,9;AH\na;0,1;EY\n#hash;1;AH EY\n",
    "quoted cells": '"a"\t"AH"\n"a"\t"EY"\n"#hash"\t"AH EY"\n',
    "htk": "a [A] 0.5 AH\na [] EY\n#hash AH EY\n",
    "bliss": "<lexicon><lemma><orth>a</orth><phon>AH</phon><phon>EY</phon></lemma>"
    "<lemma special='silence'><orth>[SILENCE]</orth><orth/><phon>si</phon></lemma>"
    "<lemma><orth> </orth><orth>#hash</orth><phon> AH EY </phon></lemma></lexicon>",
}


def words(content):
    Path("lexicon").write_bytes(content if isinstance(content, bytes) else content.encode())
    found = read_lexicon(Path("lexicon")).words
    return {word: [" ".join(spoken) for spoken in all_of] for word, all_of in found.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_lexicon(kind):
    assert words(KINDS[kind]) == {"a": ["AH", "EY"], "#hash": ["AH EY"]}


def test_digits_may_be_phonemes():
    assert words("Öl 2 l\nöd 2 t\n") == {"Öl": ["2 l"], "öd": ["2 t"]}
    assert words("a 0.5 1 2 3 4 5\nöd 1 2 t\n") == {"a": ["1 2 3 4 5"], "öd": ["2 t"]}


@pytest.mark.parametrize("gap", ["\t", "  "])
def test_a_word_may_hold_spaces(gap):
    found = words(f"xe{gap}s e\nxe đạp{gap}s e d a p\nxe a{gap}s e a\nđạp{gap}d a p\n")
    assert found == {"xe": ["s e"], "xe đạp": ["s e d a p"], "xe a": ["s e a"], "đạp": ["d a p"]}


@pytest.mark.parametrize("line", ["xe đạp s e d a p", "go", "go 0.5", "go g ow 0.5"])
def test_an_unclear_line_is_named(line):
    with pytest.raises(DataError, match="Line 3 "):
        words(f"xe s e\nđạp d a p\n{line}\n")


def test_one_stray_byte_changes_only_its_own_word():
    assert list(words("für f\n".encode() + b"gr\xfcn g\ngr\xc3 g\n")) == ["für", "grün", "grÃ"]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("utf8", "fünf"), ("latin1", "fünf"), ("ISO-8859-2", "pięć"), ("GBK", "五"), ("UTF-16", "五")],
)
def test_xml_in_any_declared_encoding(encoding, word):
    lemma = f"<lexicon><lemma><orth>{word}</orth><phon>f</phon></lemma></lexicon>"
    assert list(words(f'<?xml version="1.0" encoding="{encoding}"?>{lemma}'.encode(encoding))) == [
        word
    ]


@pytest.mark.parametrize("encoding", ["klingon", "zlib"])
def test_an_unknown_encoding_is_named(encoding):
    with pytest.raises(DataError, match=encoding):
        words(f'<?xml version="1.0" encoding="{encoding}"?><lexicon/>')


def test_words_find_the_language_models_spelling_but_not_another_words():
    listed = ["us", "US", "don't", "new york", "los angeles", "<UNK>", "absent"]
    lexicon = Lexicon(words={word: [("a",)] for word in listed})
    model = ["us", "DON\u2019T", "new_york", "los", "angeles", "<unk>"]
    assert tokens_in_model(lexicon, model) == {
        "us": ("us",),
        "don't": ("DON\u2019T",),
        "new york": ("new_york",),
        "los angeles": ("los", "angeles"),
        "<UNK>": ("<unk>",),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("go\tg ow\nno\tn ow\tchecked\n", "Line 2 .* another column"),
        ("go,g ow,12\n", "Line 1 .* another column"),
        ("s t aa p\tstop\nl eh f t\tleft\n", "Line 1 .* the word last"),
    ],
)
def test_a_spreadsheet_with_other_columns_is_refused(text, message):
    with pytest.raises(DataError, match=message):
        words(text)


def test_commas_and_quotes_may_be_letters_and_phonemes():
    found = words(',comma\tk a\n"quote\t"k w\nmat\tm a t,\nb,c\t"b "c\n')
    assert found == {",comma": ["k a"], '"quote': ['"k w'], "mat": ["m a t,"], "b,c": ['"b "c']}
    assert words("1,000 w a n\n") == {"1,000": ["w a n"]}


def test_what_a_word_counts_as_is_written_and_read_again():
    spoken = {word: [("a",)] for word in ("go", "uh", "gonna", "[noise]")}
    evaluation = {"uh": (), "gonna": ("going", "to")}
    Path("lexicon").write_bytes(bliss_lexicon("a_", spoken, {}, (BLANK, "_"), False, evaluation))
    lexicon = read_lexicon(Path("lexicon"))
    assert list(filter(lexicon.is_printed, spoken)) == ["go", "gonna"]
    assert lexicon.normaliser().scored(spoken) == ["go", "going", "to"]


def test_a_comma_may_have_a_blank_after_it():
    assert words('go, g ow\nno, "n ow"\n') == {"go": ["g ow"], "no": ["n ow"]}


@pytest.mark.parametrize("text", ["go,\nstop;left,\nno,\n", '"go"\n""\n"stop;left"\n"no"\n'])
def test_a_word_list_from_a_spreadsheet(text):
    Path("list").write_text(text)
    assert list(read_lexicon(Path("list"), True).words) == ["go", "stop;left", "no"]
