"""Phones from the spelling, numbers as they are spoken, and scripts without spaces."""

# ruff: noqa: RUF001

from pathlib import Path

import pytest

from sprint_bridge import api
from sprint_bridge.speech.language.guessing import numbers_as_spoken
from sprint_bridge.speech.language.letter_to_sound import LetterToSound, read_letter_to_sound
from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.speech.language.numbers import NumberReader, checked_language


@pytest.mark.parametrize(
    ("word", "sounds"),
    [
        ("Well-known", "w e l l k n o w n"),
        ("北京", "b e i j i n g"),
        ("さくらが", "s a k u r a g a"),
        ("한국어", "\u1112 \u1161 \u11ab \u1100 \u116e \u11a8 \u1165"),
        ("ሰላም", "s e l a m"),
        ("नमस्ते", "न म स त े"),
        ("1984", ""),
        ("B12", ""),
        ("%", ""),
        ("[noise]", ""),
    ],
)
def test_each_letter_is_a_phone_and_syllables_are_taken_apart(word, sounds):
    assert LetterToSound().sounds(word) == tuple(sounds.split())


def test_only_a_common_accent_makes_a_phone_and_common_digits_are_tones():
    rules = LetterToSound.fitted({}, ["ñu", "k'a"] * 40 + ["café"])
    assert [rules.sounds(w) for w in ("N\u0303e\u0301", "k’u")] == [("ñ", "e"), ("k'", "u")]
    tones = LetterToSound.fitted({}, ["ma3", "ma1"] * 40)
    assert (tones.sounds("ma3ma1"), tones.sounds("31")) == (("m", "a3", "m", "a1"), ())


@pytest.mark.parametrize(
    "text",
    [
        "# Consonants\nn n\nng ŋ\nx k s  # two\nh\n\na a\naa aː\né e\n",
        "\ufeffletter,sound\r\nn,n\r\nNG,ŋ\r\nx,k s\r\nh,\r\na,a\r\naa,aː\r\ne\u0301,e\r\n",
    ],
)
def test_a_table_takes_the_longest_spelling(text):
    Path("table").write_text(text, newline="")
    rules = LetterToSound(read_letter_to_sound(Path("table")))
    assert rules.sounds("Ngaanháxéz") == ("ŋ", "aː", "n", "a", "k", "s", "e", "z")
    assert rules.unlisted_letters("Ngaanháxéz") == ["z"]


@pytest.mark.parametrize(("text", "reason"), [("a a\nA b\n", "Line 2"), ("one\ntwo\n", "is no")])
def test_a_bad_table_is_refused(text, reason):
    Path("table").write_text(text)
    with pytest.raises(api.BridgeError, match=reason):
        read_letter_to_sound(Path("table"))


@pytest.mark.parametrize(
    ("language", "written", "spoken"),
    [
        ("en", "1984", "nineteen eighty four"),
        ("en-GB", "1984", "one thousand nine hundred eighty four"),
        ("en", "007", "zero zero seven"),
        ("en", "3.5", "three point five"),
        ("en", "1,200", "one thousand two hundred"),
        ("en", "2nd", "second"),
        ("en", "B12", "B twelve"),
        ("en", "10:30", "ten thirty"),
        ("de", "3,5", "drei Komma fünf"),
        ("es", "21", "veintiuna"),
        ("zh", "１９８４", "一九八四"),
    ],
)
def test_readings_of_numbers(language, written, spoken):
    assert spoken in NumberReader(checked_language(language)).readings(written)


def test_a_number_is_pronounced_only_if_a_whole_reading_is():
    lexicon = Lexicon({"twenty": [("t", "w")], "one": [("w", "n")]})
    found = numbers_as_spoken(["21", "22", "21%"], "en", lexicon, lambda _: {})
    assert found == {"21": [("t", "w", "w", "n")]}
    with pytest.raises(api.BridgeError, match="--language xx"):
        checked_language("xx")


@pytest.mark.parametrize(
    ("vocabulary", "text", "words"),
    [
        ((), "他说：“买2个iPhone。”", "他 说 买 2 个 iPhone"),
        (("北京", "北京大学", "大"), "在北京大学和北京，大", "在 北京大学 和 北京 大"),
        ((), "今天 天气 很 好", "今天 天气 很 好"),
        ((), "きょうはコーヒー", "きょ う は コー ヒー"),
        (("โรงเรียน",), "เขาไปโรงเรียนทุกวัน", "เขา ไป โรงเรียน ทุ ก วั น"),
    ],
)
def test_text_without_spaces_gives_the_longest_words_or_characters(vocabulary, text, words):
    read = TextNormaliser(vocabulary).read(text)
    assert [word.word for word in read] == words.split()
    assert "".join(" " * (not word.is_joined) + word.written for word in read) == f" {text}"


def test_chinese_gets_its_tones_but_not_japanese_or_a_stored_system_without_them():
    assert LetterToSound.fitted({}, ["妈", "马"] * 30).sounds("妈马骂") == tuple("māmǎma")
    assert LetterToSound.fitted({}, ["妈", "の"] * 30).sounds("妈") == ("m", "a")
    assert LetterToSound(modified=["ā"]).sounds("妈") == ("m", "a")
