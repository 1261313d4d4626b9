"""Whole systems from synthetic audio, in real RASR."""

import contextlib
import importlib.util
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sprint_bridge.rasr.label_search import LabelSearch

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.demo.speech import write_speech
from sprint_bridge.formats.archive import Archive
from sprint_bridge.formats.flow_cache import read_features, segment_names
from sprint_bridge.rasr.transcripts import edit_distance
from sprint_bridge.recipe.features import log_mel
from tests.support import blocks, needs_rasr, page, python, shell

pytestmark = needs_rasr
needs_librasr = pytest.mark.skipif(
    not importlib.util.find_spec("librasr"), reason="librasr is not on PYTHONPATH"
)
ODD_WORDS = {"yes": "R&D", "no": "<no>", "go": "$(HOME)", "stop": "#1", "left": "naïve's"}


@contextlib.contextmanager
def working_in(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    """The folder in which First steps was followed, with what it printed in `stdout`."""
    folder = tmp_path_factory.mktemp("steps") / "a $(b) #'c"
    folder.mkdir()
    with working_in(folder):
        Path("stdout").write_text(shell("\n".join(blocks(page("first-steps.md"), "sh"))))
    return folder


@pytest.fixture(scope="module")
def ctc(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ctc")
    write_speech(folder / "data", train_segments=45)
    for path in [folder / "data/words.dic", *folder.glob("data/[td]*/*")]:
        text = re.sub(r"(?m)^(?=train-|dev-)", "#&<$(id)/", path.read_text())
        lines = [line.split() for line in text.splitlines()]
        path.write_text(
            "".join(f"{' '.join(ODD_WORDS.get(w, w) for w in line)}\n" for line in lines)
        )
    with working_in(folder):
        api.build("data/train", "data/dev", "data/words.dic", "system", topology="ctc", jobs=2)
    return folder


def spoken(folder):
    return dict(line.split(None, 1) for line in (folder / "data/dev/text").read_text().splitlines())


def test_first_steps(hybrid):
    printed = (hybrid / "stdout").read_text()
    assert f"data/wav/dev-00.wav\t{spoken(hybrid)['dev-00']}\n" in printed
    assert "Dev word error rate: 0.00 %" in printed
    assert blocks(page("first-steps.md"), "text")[1] in printed
    for stage in ("alignment", "realignment"):
        assert "degenerate" not in (hybrid / "system" / stage / "report.txt").read_text()


def test_word_times_are_where_the_audio_is_loud(hybrid):
    rows = [line.split() for line in (hybrid / "dev.ctm").read_text().splitlines()]
    assert [row[4] for row in rows] == " ".join(spoken(hybrid).values()).split()
    for name in spoken(hybrid):
        samples, rate = soundfile.read(hybrid / f"data/wav/{name}.wav")
        loud = np.flatnonzero(abs(samples) > 0.015) / rate
        gaps = np.flatnonzero(np.diff(loud) > 0.05)
        expected = np.stack([loud[[0, *gaps + 1]], loud[[*gaps, -1]]], axis=1)
        found = [(float(row[2]), float(row[2]) + float(row[3])) for row in rows if row[0] == name]
        np.testing.assert_allclose(found, expected, atol=0.07)


def test_the_numpy_features_equal_rasrs(hybrid):
    folder = hybrid / "system/dev-features"
    cache = Archive(folder / "features.bundle")
    for name in segment_names(cache):
        samples, rate = soundfile.read(folder / f"audio/0/{int(name[8:10])}-1.0.wav", dtype="int16")
        np.testing.assert_allclose(log_mel(samples, rate), read_features(cache, name)[0], atol=1e-3)


def test_a_moved_system_works_and_a_new_word_repeats_no_training(hybrid, capsys):
    for name in ("system", "data"):
        shutil.copytree(hybrid / name, name)
    with open("data/words.dic", "a") as file:
        file.write("toe t ow\n")
    stages = api.build("data/train", "data/dev", "data/words.dic", "system", jobs=1)
    log = capsys.readouterr().err
    redone = [stage.name for stage in stages if f", {stage.name}: up to date" not in log]
    assert redone == ["flat-start-dev", "training-dev", "tuning", "recogniser"]
    Path("system/recogniser").rename("alone")
    shutil.rmtree("system")
    Path("data/dev/text").unlink()
    results = api.Recogniser("alone", use_librasr=False).transcribe_all("data/dev")
    assert {result.name: result.text for result in results} == spoken(hybrid)


def test_ctc_keeps_odd_names_and_words_as_text(ctc, capsys):
    """So little audio leaves a few errors."""
    assert main(["transcribe", str(ctc / "system"), str(ctc / "data/train")]) == 0
    found = [line.split() for line in capsys.readouterr().out.splitlines()]
    expected = [line.split() for line in (ctc / "data/train/text").read_text().splitlines()]
    assert [line[0] for line in found] == [line[0] for line in expected]
    assert sum(map(edit_distance, expected, found)) < 0.2 * sum(len(line) - 1 for line in expected)
    assert {word for line in found for word in line} >= set(ODD_WORDS.values())


def test_tune_takes_the_config_of_a_ctc_system(ctc):
    with working_in(ctc / "system/tuning"):
        tuning = api.tune("recognize-ctc-cache.config", lm_scales=[1, 300])
    assert tuning.trials[0].counts.rate < 0.3 < tuning.trials[1].counts.rate


def test_audio_without_sound_has_no_words(hybrid):
    soundfile.write("none.wav", np.zeros(0), 16000)
    soundfile.write("mute.flac", np.zeros((900, 2)), 44100)
    recogniser = api.Recogniser(hybrid / "system", use_librasr=False)
    results = recogniser.transcribe_all(["none.wav", hybrid / "data/wav/dev-00.wav", "mute.flac"])
    assert [result.text for result in results] == ["", spoken(hybrid)["dev-00"], ""]


def test_what_would_end_rasr_is_refused_before(hybrid):
    shutil.copytree(hybrid / "system/recogniser", "r")
    with pytest.raises(api.BridgeError, match=r"shape \(5, 3\), but the search has \d+ classes"):
        LabelSearch(Path("r"), False).search([np.zeros((5, 3))], 1)
    os.remove("r/lm.arpa")
    with pytest.raises(api.BridgeError, match=r"lm\.arpa, the search's `lm\.file`, is missing"):
        api.Recogniser("r")


@needs_librasr
def test_librasr_equals_flf_tool_for_two_systems_in_one_program(hybrid, ctc):
    code = f"""
import librasr, json, numpy
from pathlib import Path
from sprint_bridge import api
from sprint_bridge.formats.archive import Archive
from sprint_bridge.formats.flow_cache import read_features
from sprint_bridge.rasr.label_search import LabelSearch
hybrid, ctc = Path({str(hybrid)!r}), Path({str(ctc)!r})
runs = []
for folder, use in ((hybrid, True), (ctc, True), (hybrid, True), (hybrid, False), (ctc, False)):
    recogniser = api.Recogniser(folder / "system", use_librasr=use)
    results = recogniser.transcribe_all(folder / "data/dev", n_best=3)
    runs.append([recogniser.search, [[r.words, r.times, r.n_best] for r in results]])
scores = read_features(Archive(hybrid / "system/tuning/posteriors.cache"), "dev/dev-00-1.0/1")[0]
forms = [scores, numpy.asfortranarray(scores), scores.astype(float), scores[:0]]
found = LabelSearch(hybrid / "system/recogniser", True).search(forms, 1)
print(json.dumps([runs, [one.n_best[0] for one in found]]))
"""
    runs, texts = json.loads(python(code).stdout)
    names, results = zip(*runs, strict=True)
    assert names == ("librasr", "librasr in a child", "librasr", "flf-tool", "flf-tool")
    assert (results[0], results[2], results[1]) == (results[3], results[3], results[4])
    assert any(len(n_best) > 1 for _, _, n_best in results[0] + results[1])
    assert texts == [spoken(hybrid)["dev-00"]] * 3 + [""]
