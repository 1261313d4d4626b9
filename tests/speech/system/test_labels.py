"""Imports of models that hear each label in a tone, and whose labels' names mislead."""

from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.speech.language.arpa import unigram_model, write_arpa
from sprint_bridge.speech.search.config import SearchConfig
from tests.onnx_models import write_graph

RATE = 16000
FRAME = np.arange(320)
LETTERS = "<blank> | a b c d e"


def import_tones(labels, blank=0, unused=(), words=None, lexicon=None, **given):
    """Label N is a tone of 200 (N + 2) Hz. In silence the model gives `blank`."""
    labels = labels.split() if isinstance(labels, str) else labels
    phases = 2 * np.pi * np.outer(np.arange(len(labels)) + 2, FRAME)[:, None] / 80
    bias = np.array([-60 if label in unused else -5 for label in labels])
    bias[blank] = 10
    weights = {"cos": np.cos(phases) / 10, "sin": np.sin(phases) / 10, "bias": bias[:, None]}
    write_graph(
        f"(float[B,1,N] x) => (float[B,{len(labels)},T] y)",
        """c = Conv<strides=[320]>(x, cos) s = Conv<strides=[320]>(x, sin)
        cc = Mul(c, c) ss = Mul(s, s) z = Sum(cc, ss, bias) y = LogSoftmax<axis=1>(z)""",
        **{name: values.astype(np.float32) for name, values in weights.items()},
    )
    Path("labels").write_text(repr({label: index for index, label in enumerate(labels)}))
    if words:
        write_arpa(Path("lm"), unigram_model(dict.fromkeys(words.split(), 1), 1))
        given["lm"] = "lm"
    if lexicon:
        Path("lexicon").write_text(lexicon)
        given["lexicon"] = "lexicon"
    front_end = {"class": "waveform", "sample_rate": RATE, "normalised": False}
    api.import_model("am.onnx", "system", labels="labels", front_end=front_end, **given)

    def speech(said):
        tones = (np.sin(2 * np.pi * (labels.index(x) + 2) * np.arange(960) / 80) for x in said)
        return np.concatenate([np.pad(0.35 * tone, 960) for tone in tones])

    return speech


def heard(samples):
    return api.Recogniser("system").transcribe(samples, rate=RATE).text


@pytest.mark.parametrize(
    ("labels", "blank", "options", "found", "warning"),
    [
        ("<s> <pad> </s> <unk> | a b", 0, None, 0, "taken to be '<s>'"),
        ("<pad> <blank> | a b", 1, None, 1, ""),
        ("<pad> <sil> | a b", 1, None, 0, ""),
        ("<pad> | a b", 1, None, 0, ""),
        ("<pad> | a b", 3, None, 0, "blank is in doubt"),
        ("<s> <pad> | a b", 0, "blank:1", 1, "blank is in doubt"),
    ],
)
def test_the_blank_is_what_the_model_gives_in_silence(
    labels, blank, options, found, warning, capsys
):
    import_tones(labels, blank, options=options)
    assert api.AcousticModel("system").blank == found
    log = capsys.readouterr().err
    assert warning in log if warning else "warning" not in log


def test_a_blank_without_a_name_is_pointed_out():
    with pytest.raises(api.BridgeError, match=r"blank:N.*label 2, '-'"):
        import_tones("a b - |", 2)


@pytest.mark.parametrize("words", [None, "ab ba"])
@pytest.mark.parametrize(
    ("space", "unused"), [("\u2581", []), ("_", []), ("<SPACE>", []), ("|", [" "]), (" ", ["|"])]
)
def test_the_label_between_words(space, unused, words):
    speech = import_tones(["<blank>", *unused, space, "a", "b"], unused=unused, words=words)
    assert heard(speech([space, "a", "b", space, "b", "a"])) == "ab ba"


def test_a_separator_that_the_model_never_gives_is_not_waited_for():
    speech = import_tones(LETTERS, unused=["|"], words="ab cd")
    assert heard(speech("abcdab")) == "ab cd ab"


def test_a_model_with_both_letter_cases_may_give_either():
    speech = import_tones("<blank> | a b A B", words="ab ba")
    assert heard(speech("Ab|BA|ab")) == "ab ba ab"


@pytest.mark.parametrize(
    ("labels", "lexicon", "said"),
    [
        ("K AE T D AO G", "cat K AE T\ndog D AO G\n", "K AE T D AO G"),
        ("K AE T D AO G", "cat k ae t\ndog d ao g\nzoo z uw\n", "K AE T D AO G"),
        ("k { t d D O", "cat k { t\ndog D O d\nnot d O D\n", "k { t D O d"),
        ("| K A T D O", "cat\tK A T |\ndog\tD O |\n", "K A T | D O"),
        ("| c a t d o g", "cat K AE1 T\ndog D AO1 G\n", "c a t | d o g"),
        ("| c a t d o g", "cat\ndog\nr2d2\n", "c a t | d o g"),
        ("| c a t d o g", "cat 12\ndog 7\n", "c a t | d o g"),
        ("| c a t d o g", "cat dog\ntoad goat\ncod\n", "c a t | d o g"),
    ],
)
def test_lexicons_and_lists_of_words(labels, lexicon, said):
    speech = import_tones(f"<blank> {labels}", lexicon=lexicon)
    assert heard(speech(said.split())) == "cat dog"


def test_each_word_that_cannot_be_said_is_named(capsys):
    lost = [f"b{number}" for number in range(9)]
    speech = import_tones(LETTERS, words=" ".join(["cab", "déca", "a-d", "<unk>", *lost]))
    assert f"{', '.join(map(repr, lost))}." in capsys.readouterr().err
    assert heard(speech("deca|a|d|cab")) == "déca a-d cab"
    assert api.update("system", lm="lm").unsayable == lost


def test_the_words_of_a_language_model_are_not_spelt_in_phonemes(capsys):
    import_tones("<blank> K AE T AO IY", lexicon="cat K AE T\nkey K IY\n", words="cat kt")
    log = capsys.readouterr().err
    assert "no pronunciation: 'kt'" in log
    assert "language model lacks them: 'key'" in log


def test_a_hyphen_and_a_letter_that_nfc_takes_apart_are_aligned():
    speech = import_tones("<blank> | a b \u09df")
    words = api.Recogniser("system").align(speech("a|b|\u09dfa"), "a-b \u09dfa", rate=RATE).words
    phones = [[phone.text for phone in word.phones] for word in words]
    assert phones == [["a", "b"], ["\u09df", "a"]]


def test_added_words_take_nothing_from_free_spelling_or_from_an_edited_beam():
    speech = import_tones(LETTERS)
    config = Path("system/recogniser/search.config")
    config.write_text(config.read_text().replace("size = 100", "size = 77"))
    Path("list").write_text("bad\n")
    api.update("system", words="Abe")
    assert api.update("system", lexicon="list").spells_freely
    assert heard(speech("abe|dec|bad")) == "abe dec bad"
    Path("text").write_text("abe bad\n")
    assert api.update("system", lm_text="text", reject=False).words == 2
    api.update("system", words="dec")
    assert heard(speech("abe|dec|bad")) == "abe dec bad"
    assert SearchConfig.read(config).beam.size == 77


def test_what_a_killed_import_has_left_does_not_block_the_next():
    Path("system/.recogniser.0123abcd.partial").mkdir(parents=True)
    Path("system/.recogniser.0123abcd.lock").touch()
    import_tones(LETTERS)
    assert [path.name for path in Path("system").iterdir()] == ["recogniser"]
