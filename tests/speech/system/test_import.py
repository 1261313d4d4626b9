"""Systems of ready CTC models, against the best path through transformers' own outputs."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from safetensors.numpy import load_file, save_file

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.nn.io.bliss import CorpusSegment, write_corpus
from sprint_bridge.rasr.tools import find_tool
from sprint_bridge.rasr.transcripts import logged_words
from sprint_bridge.speech.language.arpa import unigram_model, write_arpa
from tests.support import REFERENCE, needs_rasr, run

MODELS = REFERENCE / "transformers"
EXPECTED = np.load(MODELS / "results.npz")
LABELS = {"wav2vec2": ["a", " ", "ß", "", "", "", ""], "mms": [*[""] * 4, "é", " ", "a", "ç"]}


@pytest.fixture(autouse=True)
def audio():
    soundfile.write("a.wav", EXPECTED["audio"], 16000)


def lively(name):
    """Centres and sharpens the random head, which would always give one label. Returns the best."""
    scores = EXPECTED[f"{name}|ctc"]
    shutil.copytree(MODELS / name, name)
    path = Path(name, "adapter.fra.safetensors" if name == "mms" else "model.safetensors")
    tensors = load_file(path)
    factor = np.float32(10 / scores.std(axis=0).mean())
    tensors["lm_head.bias"] = factor * (tensors["lm_head.bias"] - scores.mean(axis=0))
    tensors["lm_head.weight"] = factor * tensors["lm_head.weight"]
    save_file(tensors, path)
    return (scores - scores.mean(axis=0)).argmax(axis=1)


def exact(system):
    return api.Recogniser(api.AcousticModel(system, options="scorer_precision:float32"))


@pytest.mark.parametrize(("name", "flags"), [("wav2vec2", []), ("mms", ["--language", "fra"])])
def test_without_a_language_model_it_spells_the_best_path(name, flags):
    best = [label for label, _ in itertools.groupby(lively(name))]
    assert main(["import", name, "--output", "system", *flags]) == 0
    expected = "".join(LABELS[name][label] for label in best).split()
    assert len(expected) > 1
    assert exact("system").transcribe("a.wav").words == expected


def test_a_blank_that_the_tokenizer_misnames_is_found():
    """As in a model from fairseq, it is `<s>`."""
    shutil.copytree(MODELS / "mms", "mms")
    tensors = load_file("mms/adapter.fra.safetensors")
    tensors["lm_head.bias"][1] += 50
    save_file(tensors, "mms/adapter.fra.safetensors")
    api.import_model("mms", "system", language="fra")
    model = api.AcousticModel("system")
    assert model.labels[model.blank] == "<s>"


def import_with_words():
    write_arpa(Path("lm"), unigram_model(dict.fromkeys(["É", "ça", "aça", "éa", "no"], 1), 1))
    lively("mms")
    api.import_model("mms", "system", lm="lm", language="fra")
    api.update("system", reject=False)  # The model is random.


def test_with_a_language_model_it_says_its_words_and_aligns():
    import_with_words()
    heard = exact("system").transcribe("a.wav")
    assert heard.words
    assert set(heard.words) <= {"é", "ça", "aça", "éa"}
    aligned = exact("system").align("a.wav", heard.text).words
    assert [word.text for word in aligned if word.status != "not in transcript"] == heard.words


@needs_rasr
def test_it_runs_in_rasr():
    import_with_words()
    write_corpus(Path("c.xml"), [CorpusSegment("c/a/1", "a.wav", orthography="é")])
    api.rasr_config("recognize", "r.config", model="system", corpus="c.xml")
    [theirs] = logged_words(run(find_tool("speech-recognizer"), "--config=r.config").stdout)
    ours = api.Recogniser("system").transcribe("a.wav").words
    # Only our search may end the last word after the audio.
    assert [word for word in theirs if word[0] != "["][: len(ours) - 1] == ours[:-1]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("whisper", {}, "no CTC model"),
        ("hubert", {}, "no vocab.json"),
        ("mms", {}, "--language"),
        ("wav2vec2", {"lm": "missing.arpa"}, "missing.arpa"),
    ],
)
def test_a_failure_leaves_no_system(name, options, message):
    with pytest.raises(api.BridgeError, match=message):
        api.import_model(MODELS / name, "system", **options)
    assert not list(Path().glob("system/*"))


def test_a_folder_with_files_is_not_overwritten():
    with pytest.raises(api.BridgeError, match="exists"):
        api.import_model(MODELS / "wav2vec2", ".")
