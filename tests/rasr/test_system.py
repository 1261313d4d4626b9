"""A system in real RASR, and its word errors. Each of its classes is a tone."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sprint_bridge import api
from sprint_bridge.nn.frontends.log_mel import LogMel
from sprint_bridge.nn.io.archive import Archive
from sprint_bridge.nn.io.bliss import CorpusSegment, write_corpus
from sprint_bridge.nn.io.checkpoint import write_checkpoint
from sprint_bridge.nn.io.flow_cache import read_features
from sprint_bridge.nn.io.prior import write_log_prior
from sprint_bridge.rasr.tools import find_tool
from sprint_bridge.rasr.transcripts import logged_words
from sprint_bridge.speech.language.arpa import unigram_model, write_arpa
from sprint_bridge.speech.language.lexicon import BLANK, SILENCE, bliss_lexicon
from sprint_bridge.speech.search.config import write_search_config
from sprint_bridge.speech.search.scales import Beam, Scales
from tests.onnx_models import write_onnx
from tests.support import needs_rasr, run

RATE = 8000
HERTZ = {"1": 500, "2": 1200, "3": 2500}  # Label 0 is the pause.
WORDS = {"UP": "1 2 3", "DOWN": "3 2 1", "HOP": "1 3", "KNOCK": "2 2", "HUM": "2"}
SPOKEN = [["UP", "HOP", "DOWN"], ["HOP", "KNOCK", "UP"], ["DOWN", "HUM", "HOP"]]


def tone(label, seconds=0.12):
    return 0.3 * np.sin(2 * np.pi * HERTZ.get(label, 0) * np.arange(int(seconds * RATE)) / RATE)


def speech(words):
    parts = [tone("0", 0.2)]
    for word in words:
        labels = WORDS[word].replace("2 2", "2 0 2").split()
        parts += [*map(tone, labels), tone("0", 0.205)]
    samples = np.concatenate(parts)
    return samples + np.random.default_rng(0).normal(0, 0.01, len(samples))


def write_data(suffix="wav", rate=RATE, subtype="PCM_16"):
    """Each recording has another's speech in track 0, and its own in track 1."""
    segments = []
    Path("audio").mkdir()
    for index, words in enumerate(SPOKEN):
        own = speech(words)
        tracks = np.stack([np.resize(speech(SPOKEN[index - 1]), len(own)), own], axis=1)
        soundfile.write(f"audio/{index}.{suffix}", tracks, rate, subtype)
        text = " ".join(words).lower()
        segments.append(
            CorpusSegment(f"c/{index}/1", f"{index}.{suffix}", 0.1, track=1, orthography=text)
        )
    write_corpus(Path("dev.xml"), segments)


def write_system(topology, word_penalty=0.0, classes="0123"):
    folder = Path("system")
    folder.mkdir()
    network = {"slow": {"class": "pool", "mode": "avg", "pool_size": (3,), "padding": "same"}}
    network["output"] = {"class": "softmax", "loss": "ce", "from": "slow"}
    config = {"network": network, "num_inputs": 40, "num_outputs": 4}
    blank = classes.index("0") if topology == "ctc" else None
    config |= {"front_end": LogMel(RATE).describe(), "blank": blank}
    checkpoint = api.AcousticModel(config | {"allow_random_model_init": True}).as_checkpoint()
    checkpoint.weights["output/W"] = weights = np.zeros((40, 4), np.float32)
    for label in HERTZ:
        features = LogMel(RATE).features(np.concatenate([tone(label), tone("123".strip(label)[0])]))
        weights[features[3].argmax(), classes.index(label)] = 10
    is_pause = np.float32([label == "0" for label in classes])
    checkpoint.weights["output/b"] = 3 * is_pause
    write_checkpoint(folder / "model.h5", checkpoint)
    write_log_prior(folder / "prior.xml", np.log(0.2 + 0.2 * is_pause))
    words = {word: [tuple(labels.split())] for word, labels in WORDS.items()}
    pause = (BLANK if topology == "ctc" else SILENCE, "0")
    (folder / "lexicon.xml").write_bytes(bliss_lexicon(list(classes), words, {}, pause))
    write_arpa(folder / "lm.arpa", unigram_model(dict(zip(WORDS, (3, 3, 3, 2, 3), strict=True)), 3))
    write_search_config(folder / "search.config", Scales(2, 0.3, word_penalty), Beam(400, 500))
    (folder / "recogniser.json").write_text(json.dumps({"format": 2, "topology": topology}))


def configure(**given):
    given = {"model": "system", "corpus": "dev.xml", "audio_dir": "audio", "force": True} | given
    return api.rasr_config("recognize", "r.config", **given)


@needs_rasr
@pytest.mark.parametrize(
    ("topology", "suffix", "word_penalty", "classes"),
    [
        ("hmm", "wav", 0, "0123"),
        ("hmm", "flac", 150, "0123"),
        ("ctc", "flac", 0, "1230"),
        ("ctc", "wav", 60, "0123"),
        ("ctc", "wav", 60, "1230"),
    ],
)
def test_rasr_hears_what_we_hear(topology, suffix, word_penalty, classes):
    write_system(topology, word_penalty, classes)
    write_data(suffix)
    assert configure() == []
    Path("log").write_text(run(find_tool("speech-recognizer"), "--config=r.config").stdout)
    ours = [t.words for t in api.Recogniser("system").transcribe_all("dev.xml", audio_dir="audio")]
    assert logged_words(Path("log").read_text()) == ours
    errors = api.wer("system", "dev.xml", audio_dir="audio").total
    assert errors == api.wer("log").total
    if word_penalty:
        assert 0 < errors.deletions < 9
    elif topology == "ctc":
        assert ours == SPOKEN
    assert len(list(Path().glob("lm.*.image"))) == 1
    assert api.tune("r.config", lm_scales=[2]).best.counts == errors


@pytest.mark.parametrize(
    "form", [{"rate": 16000}, {"subtype": "PCM_24"}, {"subtype": "FLOAT"}, {"suffix": "aiff"}]
)
def test_audio_that_rasr_would_misread_is_refused(form):
    write_system("hmm")
    write_data(**form)
    with pytest.raises(api.BridgeError, match=r"would misread \(3\).* 16-bit WAV at 8000 Hz"):
        configure()
    assert not Path("r.config").exists()


def configure_features(**given):
    files = {"corpus": "dev.xml", "audio_dir": "audio", "features": "f.cache"}
    return api.rasr_config("features", "f.config", **files, **given)


@pytest.mark.parametrize("form", [{"rate": RATE}, {"rate": 16000, "subtype": "PCM_24"}])
def test_features_of_audio_that_rasr_would_misread_are_refused(form):
    write_data(**form)
    with pytest.raises(api.BridgeError, match=r"would misread \(3\).* 16000 Hz.* --sample-rate"):
        configure_features()


@needs_rasr
@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_rasrs_features_are_of_the_segments_track(suffix):
    write_data(suffix)
    assert configure_features(sample_rate=RATE) == []
    run(find_tool("feature-extraction"), "--config=f.config")
    theirs = read_features(Archive("f.cache"), "c/0/1")[0]
    ours = LogMel(RATE).features(speech(SPOKEN[0])[RATE // 10 :])
    assert (theirs.shape[1], abs(len(theirs) - len(ours)) < 3) == (40, True)
    changes = [np.diff(features[:150], axis=0).ravel() for features in (theirs, ours)]
    assert np.corrcoef(changes)[0, 1] > 0.9


def test_a_ctc_prior_that_would_have_no_effect_is_refused():
    write_system("ctc")
    given = {"lexicon": "system/lexicon.xml", "prior": "system/prior.xml"}
    with pytest.raises(api.BridgeError, match="--prior needs --prior-scale"):
        api.rasr_config("recognize-ctc-cache", "c.config", **given)
    api.rasr_config("recognize-ctc-cache", "c.config", prior_scale=0.3, **given)
    assert "priori-scale = 0.3\n" in Path("c.config").read_text()


def test_mixed_kinds_are_refused_and_a_new_lm_gets_a_new_image():
    write_system("hmm")
    write_data()
    images = set()
    for count in (1, 2):
        write_arpa(Path("system/lm.arpa"), unigram_model(dict.fromkeys(WORDS, count), 3))
        configure()
        images |= {line for line in Path("r.config").read_text().split("\n") if "IMAGE =" in line}
    assert len(images) == 2
    soundfile.write("audio/1.wav", tone("1"), RATE, format="FLAC")
    with pytest.raises(api.BridgeError, match="Both WAV and FLAC"):
        configure()
    with pytest.raises(api.BridgeError, match="Give --corpus"):
        configure(corpus=None)


def test_the_word_errors_of_a_system():
    write_system("ctc")
    write_data()
    Path("dev.xml").write_text(Path("dev.xml").read_text().replace("knock up", "[cough] Hum, up."))
    errors = api.wer("system", "dev.xml", audio_dir="audio")
    assert (errors.total.words, dict(errors.confusions)) == (9, {("HUM", "KNOCK"): 1})


@needs_rasr
def test_an_imported_onnx_model_transcribes_takes_words_and_decodes_in_rasr():
    write_system("ctc")
    write_data()
    weights = api.AcousticModel("system").as_checkpoint().weights
    kernel = np.repeat(weights["output/W"].T[:, :, None], 3, axis=2) / 3
    write_onnx(stride=3, kernel=kernel, bias=weights["output/b"], lengths="int64[B]")
    Path("labels").write_text("_\n1\n2\n3\n")
    given = {"labels": "labels", "front_end": LogMel(RATE).describe(), "options": "blank:0"}
    api.import_model("am.onnx", "ready", **given)
    assert api.Recogniser("ready").transcribe(speech(["UP"]), rate=RATE).text == "123"
    Path("words").write_text("".join(f"{word} {labels}\n" for word, labels in WORDS.items()))
    api.update("ready", lexicon="words", lm="system/lm.arpa")
    heard = api.Recogniser("ready").transcribe_all("dev.xml", audio_dir="audio")
    assert [one.words for one in heard] == SPOKEN
    aligned = api.Recogniser("ready").align(speech(["UP", "HOP"]), "UP HOP", rate=RATE)
    assert len(aligned.words) == 2
    assert configure(model="ready") == []
    assert logged_words(run(find_tool("speech-recognizer"), "--config=r.config").stdout) == SPOKEN
