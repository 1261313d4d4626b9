"""Builds on pretrained encoders. They take over the first stages of First steps' system."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from rapidfuzz.distance import Levenshtein

from sprint_bridge import api
from sprint_bridge.nn.engine.step import TrainingStep
from sprint_bridge.nn.io.bliss import CorpusSegment, write_corpus
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from sprint_bridge.nn.pretrained.fillers import with_fillers
from sprint_bridge.rasr.tools import find_tool
from sprint_bridge.rasr.transcripts import logged_words
from sprint_bridge.speech.building import encoder, networks, recipe
from tests.support import REFERENCE, python, run
from tests.synthetic_speech import (
    RATE,
    copy_of,
    loud_spans,
    recording,
    spoken,
    working_without_rasr,
)

TINY_ENCODER = REFERENCE / "transformers/xls-r"


def build(output="system", lexicon="data/words.dic", **options):
    with working_without_rasr("."):
        return api.build("data/train", "data/dev", lexicon, output, jobs=1, **options)


def weights_of(system):
    return read_checkpoint(Path(system, "recogniser/model.h5")).weights


@pytest.fixture(scope="session")
def on_whisper(built_once, hybrid, whisper_tiny):
    def fill(folder):
        with working_without_rasr(folder), pytest.MonkeyPatch.context() as patch:
            patch.setitem(networks.EFFORTS, "normal", networks.Effort(2, 3))
            copy_of(hybrid)
            stages = build(encoder=whisper_tiny, encoder_layers=2)
        assert [stage.dev for stage in stages if stage.dev][-1].errors <= 1

    return built_once("on whisper", fill)


@pytest.fixture
def briefly(monkeypatch):
    """For a test of what is trained, and not of how well."""
    monkeypatch.setitem(networks.EFFORTS, "normal", networks.Effort(2, 0.3))
    monkeypatch.setitem(networks.EFFORTS, "quick", networks.Effort(0, 0.3))
    monkeypatch.setattr(networks, "_MIN_SUB_EPOCHS", 3)


def test_a_system_holds_whisper_tiny_and_runs_offline_and_in_rasr(hybrid, on_whisper):
    copy_of(on_whisper)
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


def test_the_default_trains_the_last_kept_layer_and_stores_none_above(on_whisper, whisper_tiny):
    published = with_fillers(api.load_encoder(whisper_tiny)).weights
    stored = weights_of(on_whisper / "system")
    encoder_names = [name for name in stored if name.startswith("encoder/")]
    changed = {n.split("/")[1] for n in encoder_names if (stored[n] != published[n].read()).any()}
    assert changed == {"level2", "norm"}
    assert "encoder/level1/attention/fillers" in stored
    assert not [name for name in encoder_names if "level3" in name]


def test_ctc_on_an_encoder_aligns_words_and_phones_exactly(on_whisper):
    recogniser = api.Recogniser(on_whisper / "system")
    errors = []
    for name, text in list(spoken(on_whisper).items())[:5]:
        audio = on_whisper / f"data/wav/{name}.wav"
        words = recogniser.align(audio, text).words
        times = [(word.start, word.end) for word in words]
        errors += abs(times - loud_spans(soundfile.read(audio)[0])).ravel().tolist()
        assert all(word.phones[-1].end == word.end for word in words)
    assert np.mean(errors) < 0.025


def test_a_built_ctc_system_accepts_only_the_listed_phrase(on_whisper):
    recogniser = api.Recogniser(on_whisper / "system")
    said = dict(list(spoken(on_whisper).items())[:4])
    audio = [on_whisper / f"data/wav/{name}.wav" for name in said]
    heard = [recogniser.transcribe(one, phrases=[said["dev-00"]]).text for one in audio]
    assert heard == [said["dev-00"], "", "", ""]


def test_added_words_keep_a_vocabulary_open_and_a_new_language_model_closes_it(on_whisper):
    shutil.copytree(on_whisper / "system/recogniser", "alone")
    path = Path("alone/recogniser.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"oov_cost": 2}))
    api.update("alone", words=next(iter(spoken(on_whisper).values())).split()[0])
    assert json.loads(path.read_text())["oov_cost"] == 2
    Path("text").write_text("\n".join(spoken(on_whisper).values()))
    api.update("alone", lm_text="text", reject=False)
    assert json.loads(path.read_text()).get("oov_cost") is None


def test_only_a_search_that_spells_gets_the_scales_for_spelling(on_whisper):
    shutil.copytree(on_whisper / "system/recogniser", "alone")
    audio, said = on_whisper / "data/wav/dev-00.wav", spoken(on_whisper)["dev-00"]
    before = api.Recogniser("alone").transcribe(audio)
    path = Path("alone/recogniser.json")
    spelling = {"oov_cost": 1000, "spelling_shift": [1, 0, 0.5]}
    path.write_text(json.dumps(json.loads(path.read_text()) | spelling))
    after = api.Recogniser("alone").transcribe(audio)
    penalties = before.n_best_scores[0] - after.n_best_scores[0]
    assert penalties == pytest.approx(0.5 * len(before.words), abs=0.01)

    spelling["spelling_shift"] = [1, 0, 1e5]  # No word is worth such a penalty.
    path.write_text(json.dumps(json.loads(path.read_text()) | spelling))
    assert api.Recogniser("alone").transcribe(audio).text == ""
    assert api.Recogniser("alone").transcribe(audio, phrases=[said]).text == said
    api.update("alone", lm=on_whisper / "system/recogniser/lm.arpa", reject=False)
    assert api.Recogniser("alone").transcribe(audio).text == before.text


def test_start_from_takes_new_labels_and_untranscribed_audio_and_leaves_the_old_system(
    on_whisper, briefly
):
    shutil.copytree(on_whisper / "data", "data")
    old = on_whisper / "system"
    before = {path: path.stat().st_mtime_ns for path in old.rglob("*")}
    word, first, *others = (lines := Path("data/words.dic").read_text().splitlines())[0].split()
    Path("data/words.dic").write_text("\n".join([*lines, " ".join([word, "ŋ", *others])]))
    samples, said = recording(on_whisper, times=2)
    soundfile.write("long.wav", samples, RATE)
    stages = build(start_from=old, untranscribed=["long.wav", "data/dev"])
    assert {path: path.stat().st_mtime_ns for path in old.rglob("*")} == before
    assert {"ŋ", first} <= set(api.AcousticModel("system").labels)
    layer = "encoder/level2/linear1/W"  # The old build has trained it.
    np.testing.assert_equal(weights_of("system")[layer], weights_of(old)[layer])
    # So short a training would learn nothing from the start.
    assert [stage.dev.errors <= 2 for stage in stages if stage.dev] == [True, True]
    lines = Path("system/model-labels/model-labelled.tsv").read_text().splitlines()
    rows = [line.split("\t") for line in lines[1:]]
    assert {row[0] for row in rows} == {"long.wav"}  # The dev set is not trained on.
    assert Levenshtein.distance(" ".join(row[-1] for row in rows).split(), said) < 0.1 * len(said)
    kept, dropped = ([float(row[3]) for row in rows if row[4] == is_] for is_ in ("yes", "no"))
    assert min(kept) >= max(dropped)


def test_start_from_refuses_its_own_folder_and_another_encoder(on_whisper):
    system = on_whisper / "system"
    with pytest.raises(api.BridgeError, match="Give --output a new folder"):
        build(system, start_from=system)
    with pytest.raises(api.BridgeError, match="Leave --encoder"):
        build(start_from=system, encoder="none")


def test_a_build_that_chooses_its_depth_resumes_to_equal_weights(hybrid, briefly, monkeypatch):
    copy_of(hybrid)
    monkeypatch.setattr(recipe, "is_trial", lambda hours: False)
    monkeypatch.setattr(networks.Sizes, "probe", lambda _: networks.Regimen(1, 1, 800, 0.003, 1))
    stages = {stage.name: stage.summary for stage in build(encoder=TINY_ENCODER)}
    depth = int(Path("system/depth/depth.txt").read_text())
    assert re.match(rf"{depth} of 2 encoder layers; .*% with 1, .*% with 2", stages["depth"])
    unbroken = weights_of("system")
    assert ("encoder/level2/linear1/W" in unbroken) == (depth == 2)

    shutil.rmtree("system/training")
    update = TrainingStep.update

    def failing(self, *arguments):
        if Path("system/training.unfinished/models/am.001.h5").exists():
            raise api.BridgeError("stopped")
        update(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(TrainingStep, "update", failing)
        with pytest.raises(api.BridgeError, match="stopped"):
            build(encoder=TINY_ENCODER)
    build(encoder=TINY_ENCODER)
    np.testing.assert_equal(weights_of("system"), unbroken)


@pytest.mark.parametrize(("depth", "is_tuned"), [(3, True), (4, False)])
def test_the_chosen_depth_revises_the_plan_and_a_whole_encoder_stays_frozen(
    hybrid, whisper_tiny, monkeypatch, depth, is_tuned
):
    def choose(plan, keep_caches):
        Path("system/depth").mkdir()
        Path("system/depth/depth.txt").write_text(str(depth))
        plan._revisions["depth"]()
        assert plan._stages["encoder"].depth == depth
        assert bool(plan._stages["training"].upper) == is_tuned
        raise api.BridgeError("checked")

    copy_of(hybrid)
    shutil.rmtree("system")
    monkeypatch.setattr(recipe, "is_trial", lambda hours: False)
    monkeypatch.setattr(recipe.Plan, "run", choose)
    with pytest.raises(api.BridgeError, match="checked"):
        build(encoder=whisper_tiny)


@pytest.mark.parametrize("blank", [0, 7])
def test_a_ctc_head_starts_with_four_blanks_in_five_frames(blank):
    network = networks.expecting_blanks(networks.ctc_head_network(8), blank, classes=50)
    odds = np.exp(network["output"]["bias_init"])
    assert odds[blank] / odds.sum() == pytest.approx(0.8, abs=0.01)
    assert networks.expecting_blanks(network, None, classes=9)["output"]["bias_init"] == 0


def test_fine_tuning_changes_the_encoder_but_not_its_convolutions(hybrid):
    copy_of(hybrid)
    stages = build(encoder=TINY_ENCODER, topology="hmm", fine_tune=True)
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
