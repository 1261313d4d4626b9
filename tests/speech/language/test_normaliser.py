"""How written text becomes words."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sprint_bridge.nn.data.markers import without_markers
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.speech.language.punctuation import words_without_lexicon
from sprint_bridge.speech.language.spelling import Spellings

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
        ("maybe, [go on], <x> g[o] & 5%", ["maybe", "g[o]", "&", "5%"]),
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


def test_words_keep_what_is_written_around_them():
    text = "— “New York,” he--said…go , 1,000 !SIL Mr."
    found = [(word.written, word.word) for word in TextNormaliser(tuple(WORDS)).read(text)]
    assert found == [
        ("— “New York,”", "new york"),
        ("he--", "he"),
        ("said…", "said"),
        ("go ,", "go"),
        ("1,000 !SIL", "1,000"),
        ("Mr.", "Mr."),
    ]


def test_the_longest_entry_wins_and_none_spans_punctuation():
    normaliser = TextNormaliser(("a", "b", "a b", "a b c d", "St. Ives"))
    assert normaliser.words("a b c a b c d—A B. a, b st. ives!") == (
        ["a b", "c", "a b c d", "a b", "a", "b", "St. Ives"]
    )


@given(st.text("ab A.,'-—“[!\u00ad\n"))
def test_all_ways_of_reading_agree_and_no_sign_is_lost(text):
    normaliser = TextNormaliser(("a", "a b", "'b", "b."))
    words = normaliser.read(text)
    assert [word.word for word in words] == normaliser.words(text)
    assert sum(map(str.isalpha, "".join(normaliser.words(text)))) == sum(map(str.isalpha, text))
    if words:
        assert "".join("".join(word.written for word in words).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at 10:30 said: well-known", ["at", "10:30", "said", "well-known"]),
        ("\u2018Go,\u2019 _he_ said \u2018no\u2019", ["Go", "he", "said", "no"]),
        ("ka\u2019, ma\u02bc. !xo", ["ka\u2019", "ma\u02bc", "!xo"]),
        ("\u4f60\u597d\uff0c\u300e\u4e94\u300f\u3002", ["\u4f60", "\u597d", "\u4e94"]),
    ],
)
def test_words_without_a_lexicon(text, expected):
    assert words_without_lexicon([text]) == expected
