"""Builds on pretrained encoders. They take over the first stages of First steps' system."""

import shutil
from pathlib import Path

import pytest
import soundfile
import soxr

from sprint_bridge import api
from sprint_bridge.nn.io.bliss import CorpusSegment, write_corpus
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from sprint_bridge.rasr.tools import find_tool
from sprint_bridge.rasr.transcripts import logged_words
from sprint_bridge.speech.building import encoder
from tests.support import REFERENCE, python, run
from tests.synthetic_speech import RATE, copy_of, spoken, working_without_rasr


def build(**options):
    with working_without_rasr("."):
        return api.build("data/train", "data/dev", "data/words.dic", jobs=1, **options)


def test_a_system_holds_whisper_tiny_and_runs_offline_and_in_rasr(hybrid, whisper_tiny):
    copy_of(hybrid)
    assert [stage.dev for stage in build(encoder=whisper_tiny) if stage.dev][-1].errors <= 1
    shutil.move("system/recogniser", "alone")
    shutil.rmtree("system")
    code = """
import sys
from sprint_bridge import api
print(api.wer("alone", "data/dev").total.errors)
assert not {"huggingface_hub", "tensorflow"} & set(sys.modules)
"""
    printed = python(code)
    assert int(printed.stdout) <= 1
    assert "in int8" in printed.stderr
    if tool := find_tool("speech-recognizer"):
        samples = soundfile.read("data/wav/dev-00.wav")[0]
        soundfile.write("a.wav", soxr.resample(samples, RATE, 16000), 16000)
        write_corpus(Path("c.xml"), [CorpusSegment("c/a/1", "a.wav", orthography="yes")])
        api.rasr_config("recognize", "r.config", model="alone", corpus="c.xml")
        heard = logged_words(run(tool, "--config=r.config").stdout)
        assert heard == [spoken(hybrid)["dev-00"].split()]


def test_fine_tuning_changes_the_encoder_but_not_its_convolutions(hybrid):
    copy_of(hybrid)
    stages = build(encoder=REFERENCE / "transformers/xls-r", fine_tune=True)
    assert [stage.name for stage in stages][-3:] == ["fine-tuning", "tuning", "recogniser"]
    assert "Skipping" not in Path("system/fine-tuning/stage.log").read_text()
    before = read_checkpoint(Path("system/encoder/model.h5")).weights
    after = read_checkpoint(Path("system/recogniser/model.h5")).weights
    changes = {name: abs(after[name] - before[name]).max() for name in before}
    assert changes["encoder/conv1/W"] == 0 < changes["encoder/level1/linear1/W"] < 0.01
    # The tiny encoder hears little, but the saved system must hear just what the trained one did.
    errors = api.wer("system", "data/dev").total
    assert (errors, errors.rate < 1) == (stages[-2].dev, True)


def test_the_default_needs_real_data_and_no_network_of_the_users(monkeypatch):
    monkeypatch.setattr(encoder, "load_encoder", lambda name: name)
    assert encoder.chosen_encoder(None, False, hours=1) == "openai/whisper-small"
    assert encoder.chosen_encoder("mine", True, hours=0.01) == "mine"
    for arguments in ((None, False, 0.02), (None, True, 1), ("none", False, 1)):
        assert encoder.chosen_encoder(*arguments) is None


def test_a_failed_download_names_both_ways_out(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("No route")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    with pytest.raises(api.BridgeError, match=r"No route.*--encoder FOLDER.*--encoder none"):
        encoder.chosen_encoder(None, False, hours=1)
