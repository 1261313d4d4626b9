"""Whole systems from synthetic audio, on a machine without RASR."""

import os
import re
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.demo.speech import write_speech
from sprint_bridge.nn.io.archive import Archive
from sprint_bridge.nn.io.flow_cache import read_alignment, segment_names
from sprint_bridge.rasr.tools import find_tool
from sprint_bridge.speech.building.model_config import check_own_network
from sprint_bridge.speech.building.networks import Sizes
from sprint_bridge.speech.search import network
from tests.support import blocks, needs_rasr, page, run
from tests.synthetic_speech import copy_of, loud_spans, spoken, working_without_rasr

ODD_WORDS = {"yes": "R&D", "no": "<no", "go": "$(HOME)", "stop": "#1", "left": "naïve's"}
OWN_NETWORK = """#!returnn
import keras
open("ran", "w").close()

class Hidden(keras.layers.Dense):
    def __init__(self, n_out):
        super().__init__(n_out, "relu")

network = {
    "patterns": {"class": "conv", "filter_size": (9,), "strides": 3, "padding": "same", "n_out": 64,
                 "activation": "relu"},
    "hidden": {"class": HIDDEN, "from": "patterns"},
    "output": {"class": "softmax", "from": "hidden", "n_out": 9001},
}
learning_rate = 0.01
"""


def rebuilt(capsys, **options):
    """Returns the stages that were redone, and the log."""
    stages = api.build("data/train", "data/dev", "data/words.dic", "system", jobs=1, **options)
    log = capsys.readouterr().err
    return [stage.name for stage in stages if f", {stage.name}: up to date" not in log], log


def test_first_steps(hybrid):
    printed = (hybrid / "stdout").read_text()
    assert f"data/wav/dev-00.wav\t{spoken(hybrid)['dev-00']}\n" in printed
    assert "Dev word error rate: 0.00 %" in printed
    assert blocks(page("first-steps.md"), "text")[1] in printed
    for stage in ("alignment", "realignment"):
        assert "degenerate" not in (hybrid / "system" / stage / "report.txt").read_text()
    assert not list(hybrid.glob("system/**/*.wav"))


def test_word_times_are_where_the_audio_is_loud(hybrid):
    rows = [line.split() for line in (hybrid / "dev.ctm").read_text().splitlines()]
    assert [row[4] for row in rows] == " ".join(spoken(hybrid).values()).split()
    for name in spoken(hybrid):
        expected = loud_spans(soundfile.read(hybrid / f"data/wav/{name}.wav")[0])
        found = [(float(row[2]), float(row[2]) + float(row[3])) for row in rows if row[0] == name]
        np.testing.assert_allclose(found, expected, atol=0.07)


@pytest.mark.parametrize("level", [0, 0.002], ids=["zeros", "background"])
def test_long_pauses_change_no_word(hybrid, level):
    recogniser = api.Recogniser(hybrid / "system")
    for name, text in spoken(hybrid).items():
        samples, rate = soundfile.read(hybrid / f"data/wav/{name}.wav")
        pause = np.random.default_rng(0).normal(0, level, 5 * rate)
        soundfile.write("padded.wav", np.concatenate([pause, samples, pause]), rate)
        assert recogniser.transcribe("padded.wav").text == text


def test_a_moved_system_works_and_a_new_word_repeats_no_training(hybrid, capsys, monkeypatch):
    copy_of(hybrid)
    compile_network = Mock(wraps=network.compile_network)
    monkeypatch.setattr(network, "compile_network", compile_network)
    with open("data/words.dic", "a") as file:
        file.write("toe t ow\n")
    assert rebuilt(capsys)[0] == ["data", "flat-start-dev", "training-dev", "tuning", "recogniser"]
    assert compile_network.call_count == 1
    assert not Path("system/earlier").exists()
    assert not Path("system/train-features/features.cache").exists()
    Path("system/recogniser").rename("alone")
    shutil.rmtree("system")
    Path("data/dev/text").unlink()
    results = api.Recogniser("alone").transcribe_all("data/dev")
    assert {result.name: result.text for result in results} == spoken(hybrid)


def test_a_rebuild_keeps_the_users_files_and_beam_and_an_open_recogniser(hybrid, capsys):
    copy_of(hybrid)
    config = Path("system/recogniser/search.config")
    config.write_text(re.sub(r"max-beam-size = \d+", "max-beam-size = 777", config.read_text()))
    own = Path("system/recogniser/mine.arpa")
    own.write_text("\\data\\\nngram 1=3\n\n\\1-grams:\n-99 <s>\n-1 </s>\n-1 note\n\n\\end\\\n")
    opened = api.Recogniser("system")
    log = rebuilt(capsys, lm=own)[1]
    assert own.exists()
    assert "max-beam-size = 777" in config.read_text()
    assert re.search(r"'search.config' can be found in \S.*earlier/recogniser.1", log)
    assert {result.name: result.text for result in opened.transcribe_all("data/dev")} == spoken(
        hybrid
    )
    words = {
        w for result in api.Recogniser("system").transcribe_all("data/dev") for w in result.words
    }
    assert words == {"note"}
    Path("system/recogniser/prior.xml").unlink()
    assert rebuilt(capsys, lm=own)[0] == ["recogniser"]
    assert "max-beam-size = 777" in config.read_text()


@needs_rasr
def test_rasr_aligns_as_we_do_with_the_systems_own_files(hybrid, capsys):
    copy_of(hybrid)
    assert rebuilt(capsys, keep_caches=True)[0] == []
    api.rasr_config(
        "align",
        "align.config",
        model="system/training/model.h5",
        corpus="system/data/train.corpus.xml",
        lexicon="system/data/train.lexicon.xml",
        state_tying="system/tying/cart.xml",
        features="system/train-features/features.cache",
        alignment="theirs.cache",
    )
    within_words = "--*.acoustic-model.hmm.across-word-model=false"
    run(find_tool("acoustic-model-trainer"), "--config=align.config", within_words)
    names = segment_names(Archive("theirs.cache"))

    def states(path):
        alignments = [read_alignment(Archive(path), name) for name in names]
        return np.array([(a.symbols[x], x) for a in alignments for x in a.labels.tolist()])

    assert len(names) == 60
    same = states("theirs.cache") == states("system/realignment/alignment.cache")
    assert same.all(axis=1).mean() > 0.99


def build_from_odd_words(*arguments):
    write_speech(Path("data"), train_segments=45)
    for path in [Path("data/words.dic"), *Path().glob("data/[td]*/*")]:
        text = re.sub(r"(?m)^(?=train-|dev-)", "#&<$(id)/", path.read_text())
        lines = [[ODD_WORDS.get(w, w) for w in line.split()] for line in text.splitlines()]
        path.write_text("".join(f"{' '.join(line)}\n" for line in lines))
    command = "build --train data/train --dev data/dev --output system --topology ctc".split()
    with working_without_rasr("."):
        assert main([*command, *arguments]) == 0


def heard(*flags):
    """Returns the error rate on the training set, and all words in the output."""
    assert main(["transcribe", "system", "data/train", "--output", "heard", *flags]) == 0
    rows = [line.split() for line in Path("heard").read_text().splitlines()]
    assert [row[0] for row in rows] == list(spoken(Path(), "train"))
    return api.wer(["data/train/text", "heard"]).total.rate, {w for row in rows for w in row[1:]}


def test_ctc_with_a_users_code_keeps_odd_words_and_runs_the_code_only_on_request(capsys):
    Path("own.config").write_text(OWN_NETWORK.replace("HIDDEN", '"config.Hidden", "n_out": 96'))
    build_from_odd_words("--lexicon", "data/words.dic", "--model", "own.config")
    os.remove("ran")
    assert main(["transcribe", "system", "data/dev"]) == 2
    assert "--trust-code" in capsys.readouterr().err
    assert not Path("ran").exists()
    rate, words = heard("--trust-code")
    assert rate < 0.2
    assert words >= set(ODD_WORDS.values())


def test_characters_need_no_lexicon_and_a_network_without_code_leaves_none():
    Path("own.config").write_text(OWN_NETWORK.replace("HIDDEN", '"rec", "n_out": 48'))
    write_speech(Path("data"), train_segments=45)
    with working_without_rasr("."):
        options = {"topology": "ctc", "labels": "characters", "model": "own.config"}
        api.build("data/train", "data/dev", **options)
    assert not Path("system/recogniser/model.config").exists()
    assert api.AcousticModel("system").labels[:3] == ["e", "e#", "f"]
    assert heard()[0] < 0.2


def test_a_users_network_is_tried_before_any_training():
    Path("own.config").write_text(OWN_NETWORK.replace("HIDDEN", '"lstn"'))
    with pytest.raises(api.BridgeError, match=r"--model own.config .*`lstn`"):
        check_own_network(Path("own.config"), Sizes(1).cross_entropy(1), 40)


def test_sizes_grow_with_the_data_within_bounds():
    sizes = [Sizes(hours) for hours in (0.01, 0.6, 100, 10000)]
    found = [(size.layers, size.units, size.most_states) for size in sizes[1::2]]
    assert found == [(2, 128, 400), (6, 512, 9001)]
    for size in sizes:
        for regimen in (size.flat_start(), size.cross_entropy(0.25)):
            assert regimen.sub_epochs >= 2
            assert size.hours / regimen.partition_epoch <= 2
