"""How transcripts find a lexicon's words."""

import pytest

from sprint_bridge.language.normaliser import TextNormaliser
from sprint_bridge.language.punctuation import words_without_lexicon
from sprint_bridge.language.spelling import Spellings, without_markers

WORDS = "don't|'em|em|Mr.|go|new york|café|Maße|straße|US|us|k\u0131r|kir|iyi|[noise]".split("|")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("don\u2019t DON\u02bcT don`t", ["don't"] * 3),
        ("“Go,” (go) go... ¿go? \u2018go\u2019 — go—go go,go", ["go"] * 9),
        ("\u2019em, em. mr., [NOISE].", ["'em", "em", "Mr.", "[noise]"]),
        ("New York, go", ["new york", "go"]),
        ("cafe\u0301 ca\u00adfé \ufeffgo", ["café", "café", "go"]),
        ("Masse STRASSE Strasse", ["Masse", "straße", "Strasse"]),
        ("US us Us İyi", ["US", "us", "us", "iyi"]),
        ("maybe, [go] & 5%", ["maybe", "[go]", "&", "5%"]),
        ("<s> go", ["go"]),
    ],
)
def test_a_text_in_the_lexicons_spelling(text, expected):
    assert TextNormaliser(tuple(WORDS)).words(text) == expected


def test_capitals_that_fit_two_words_give_both():
    assert Spellings(WORDS).candidates("KIR") == ["k\u0131r", "kir"]


def test_a_sign_that_is_a_letter_of_the_language_stays():
    assert TextNormaliser(("ta", "ka'", "ma'", "a:", "o:")).words("ta' ta: ta!") == [
        "ta'",
        "ta:",
        "ta",
    ]
    assert words_without_lexicon(["ta?a ta? ma! ka', -"]) == ["ta?a", "ta?", "ma", "ka'"]


def test_markers():
    text = "a [noise] <UNK> <SPOKEN_NOISE> {BREATH} ++UM++ !SIL < <3 c++ #1"
    assert without_markers(text.split()) == ["a", "<", "<3", "c++", "#1"]
