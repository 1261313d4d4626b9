"""Hot words, phrases and lists of commands, from the API and the command."""

import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.demo.task import LEXICON
from sprint_bridge.speech.language.g2p import train_g2p
from tests.rasr.test_system import RATE as TONE_RATE
from tests.rasr.test_system import speech, write_system
from tests.speech.system.test_labels import LETTERS, import_tones
from tests.synthetic_speech import RATE, spoken


@pytest.fixture
def dev(hybrid):
    """Each text of the dev set with its samples. The system is copied to `alone`."""
    shutil.copytree(hybrid / "system/recogniser", "alone")
    texts = spoken(hybrid).items()
    return {text: soundfile.read(hybrid / f"data/wav/{name}.wav")[0] for name, text in texts}


def phrases_of(dev):
    """They are long, so that no other sentence consists of them."""
    return sorted(dev, key=lambda text: -len(text.split()))[:6:2]


def heard(dev, **words):
    recogniser = api.Recogniser("alone")
    return [recogniser.transcribe(samples, rate=RATE, **words).text for samples in dev.values()]


def test_phrases_are_accepted_and_other_speech_is_rejected_for_that_call_only(dev):
    phrases = phrases_of(dev)
    written = [f"{text.capitalize()}!" for text in phrases]
    recogniser = api.Recogniser("alone")
    for text, samples in dev.items():
        plain = recogniser.transcribe(samples, rate=RATE)
        own = recogniser.transcribe(samples, rate=RATE, phrases=[*written, "[unk]"], n_best=3)
        assert plain.text == text
        assert own.text == own.n_best[0] == (text if text in phrases else "")
        if own.words:
            np.testing.assert_allclose(own.times, plain.times, atol=0.03)


def test_phrases_in_a_long_recording_and_live(dev):
    phrases = [text for text in dev if text in phrases_of(dev)]
    pause = np.random.default_rng(0).normal(0, 0.002, RATE)
    samples = np.concatenate([part for one in dev.values() for part in (one, pause)])
    recogniser = api.Recogniser("alone")
    assert recogniser.transcribe(samples, rate=RATE, phrases=phrases).text == " ".join(phrases)
    session = recogniser.listen(rate=RATE, phrases=phrases)
    results = [one for part in np.array_split(samples, 50) for one in session.accept(part)]
    finals = [one.text for one in results + session.finish() if one.final and one.text]
    assert finals == phrases


def test_hot_words_bring_known_and_oov_words_into_a_language_model(dev):
    """A made-up script has one letter for each phoneme."""
    letters = dict(
        zip(sorted({*" ".join(LEXICON.values()).split()}), "αβγδεζηθικλμνξο", strict=False)
    )
    random = np.random.default_rng(0)
    made_up = [tuple(random.choice(list(letters), 4).tolist()) for _ in range(300)]
    teacher = {"".join(map(letters.get, one)): [one] for one in made_up}
    train_g2p(teacher).write(Path("alone/pronouncing.npz"))
    Path("text").write_text("\n".join(LEXICON.keys() - {"left", "stop"}))
    api.update("alone", lm_text="text", reject=False)
    name = "".join(map(letters.get, LEXICON["stop"].split()))
    stored = {path: path.read_bytes() for path in Path("alone").glob("*.*")}
    assert {"left", "stop"} <= {*" ".join(dev).split()} - {*" ".join(heard(dev)).split()}
    expected = [text.replace("stop", name) for text in dev]
    assert heard(dev, hotwords=f"Left, {name}") == expected
    assert stored == {path: path.read_bytes() for path in Path("alone").glob("*.*")}
    api.update("alone", reject=True)
    assert heard(dev, hotwords=["Left", name]) == expected


def test_a_stored_list_of_commands_allows_only_those_until_it_is_told_otherwise(dev, capsys):
    commands = ["go up", "note go go", "go stop"]
    Path("text").write_text("\n".join(f"{one.capitalize()}. [noise]" for one in commands))
    assert main(["update", "alone", "--lm-text", "text"]) == 0
    assert "It rejects other speech." in capsys.readouterr().out

    def accepted(**words):
        pairs = zip(dev, heard(dev, **words), strict=True)
        return {text if text == own else f"{own}?" for text, own in pairs if own}

    assert accepted() == {*commands}
    assert accepted(hotwords="up up") == {*commands, "up up"}
    assert api.update("alone", words="left").rejects
    assert accepted() >= {*commands, "left"}
    assert main(["update", "alone", "--no-reject"]) == 0
    assert all(heard(dev))


def test_many_sentences_of_few_words_are_only_examples():
    tones = import_tones(LETTERS)
    Path("text").write_text("\n".join(map(" ".join, itertools.product(["ab", "ba"], repeat=4))))
    api.update("system", lm_text="text")
    recogniser = api.Recogniser("system")
    for said, expected in (("ab|ab|ba", "ab ab ba"), ("ab|dec|ba", "")):
        assert recogniser.transcribe(tones(said), rate=16000).text == expected


def test_a_model_of_many_words_is_no_list_of_commands():
    import_tones(LETTERS, words="ab ba")
    assert json.loads(Path("system/recogniser/recogniser.json").read_text())["rejects"]
    words = ("".join("abcde"[int(digit)] for digit in np.base_repr(n, 5)) for n in range(501))
    Path("text").write_text("\n".join(words))
    assert not api.update("system", lm_text="text").rejects


@pytest.mark.parametrize("topology", ["hmm", "ctc"])
def test_a_system_with_only_its_searchs_lexicon(topology):
    write_system(topology)
    recogniser = api.Recogniser("system").with_words(phrases=["up hop"])
    for words, expected in ((["UP", "HOP"], "UP HOP"), (["KNOCK", "HUM"], "")):
        assert recogniser.transcribe(speech(words), rate=TONE_RATE).text == expected
    with pytest.raises(api.BridgeError, match="no pronunciation for 'jump'"):
        recogniser.with_words(hotwords="jump")


def test_a_model_that_spells_freely():
    tones = import_tones(LETTERS)
    unclear = tones("d") + 0.97 * tones("e")
    samples = np.concatenate([tones("ab|ca"), unclear, tones("ab|ba")])

    def text(**words):
        return api.Recogniser("system").transcribe(samples, rate=16000, **words).text

    assert text() == text(hotwords=["bacca", "b", "caea", "aeab"]) == "ab cadab ba"
    assert text(hotwords="Caeab") == text(hotwords=["ab caeab"]) == "ab caeab ba"
    assert text(hotwords=["caeab ab"]) == "ab cadab ba"
    assert text(phrases=["ab caeab ba", "dec"]) == "ab caeab ba"
    assert text(phrases=["dec", "bad cab"]) == ""
    Path("list").write_text("caeab\n")
    api.update("system", lexicon="list")
    assert text() == "ab cadab ba"
    api.update("system", words="caeab")
    api.update("system", words="dec")
    assert text() == text(hotwords="bad") == "ab caeab ba"
    with pytest.raises(api.BridgeError, match="nothing to reject"):
        api.update("system", reject=True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ({"hotwords": ["go"], "phrases": ["go"]}, "either hot words or phrases"),
        ({"phrases": []}, "`phrases` has no word"),
        ({"phrases": ["[unk]", " ", "?"]}, "`phrases` has no word"),
        ({"hotwords": ["go", 7]}, "list of texts, but has 7"),
        ({"hotwords": 7}, "list of texts, but has 7"),
        ({"phrases": ["go " * 400]}, "limit of 1000 characters"),
        ({"hotwords": ["stop"] * 30_000}, "limit of 100,000 characters"),
        ({"phrases": ["go 2 blorft"]}, "no pronunciation for '2', 'blorft'"),
    ],
)
def test_a_wrong_list_is_refused_before_any_audio(hybrid, words, message):
    with pytest.raises(api.BridgeError, match=message):
        api.Recogniser(hybrid / "system").listen(**words)


def test_the_flags(hybrid, capsys):
    texts = spoken(hybrid)
    first, second, third = [name for name, text in texts.items() if len(text.split()) > 1][:3]
    audio = [str(hybrid / f"data/wav/{name}.wav") for name in (first, second, third)]
    command = ["transcribe", str(hybrid / "system"), *audio]
    Path("list.txt").write_text(f"# Commands\r\n\r\n{texts[first]}\r\n", encoding="utf-16")
    assert main([*command, "--phrases-file", "list.txt", "--phrases", texts[third]]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition("\t")[2] for line in lines] == [texts[first], "", texts[third]]
    assert main([*command, "--hotwords", "go", "blorft"]) != 0
    assert "no pronunciation for 'blorft'" in capsys.readouterr().err
    assert main([*command, "--hotwords", "list.txt"]) != 0
    assert "--hotwords-file" in capsys.readouterr().err
