"""The label scorer in real librasr. That allows one search a process, so each runs in a child."""

import importlib.util
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import sprint_bridge
from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.demo import task
from sprint_bridge.nn.io.bliss import read_corpus
from sprint_bridge.nn.io.cart import Node, Question, write_cart
from sprint_bridge.nn.io.checkpoint import Checkpoint, Position, write_checkpoint
from sprint_bridge.rasr.tools import find_tool
from sprint_bridge.speech.search.config import write_search_config
from sprint_bridge.speech.search.scales import Beam, Scales
from tests.rasr.test_system import RATE, SPOKEN, speech, write_system
from tests.support import all_segments, blocks, page, python, write_config

TOOL = find_tool("nn-trainer")
BESIDE_TOOLS = bool(TOOL and list(TOOL.parent.glob("librasr*.so")))
needs_librasr = pytest.mark.skipif(
    not (BESIDE_TOOLS or importlib.util.find_spec("librasr")),
    reason="librasr is neither beside RASR's tools nor on the PYTHONPATH",
)

START = """
import json, sys, sprint_bridge
register = sprint_bridge.register_label_scorer
assert "numpy" not in sys.modules
register()
register()
import librasr, numpy as np
def configured(**settings):
    config = librasr.Configuration()
    config.set_from_file("librasr.config")
    for key, value in {"*.log.channel": "nil", **settings}.items():
        config.set(key, value)
    return config
def words(items):
    return [[i.lemma, i.start_time, i.end_time] for i in items if not i.lemma.startswith("[")]
"""
DECODE = """
config = configured(**json.loads({settings!r}))
librasr.init_logging(config)
search = librasr.SearchAlgorithm(config)
found = dict(whole=[], online=[], early=[])
for inputs in np.load("inputs.npz").values():
    found["whole"].append(words(search.recognize_segment(np.asfortranarray(inputs))))
    search.enter_segment()
    for piece in np.array_split(inputs, 23):
        piece = piece.copy()
        search.put_features(piece)
        piece[:] = 0
        search.put_features(piece[:0])
        early = words(search.get_common_prefix())
    search.finish_segment()
    found["early"].append(early)
    found["online"].append(words(search.get_current_best_traceback()))
json.dump(found, open("found.json", "w"))
"""
CHUNKS = {"*.chunk-frames": "10", "*.right-context-frames": "30"}


def in_librasr(code, **options):
    paths = [str(TOOL.parent)] * BESIDE_TOOLS + [os.environ.get("PYTHONPATH", "")]
    return python(code, env={"PYTHONPATH": os.pathsep.join(filter(None, paths))}, **options)


def decoded(inputs, settings):
    np.savez("inputs.npz", *inputs)
    in_librasr(START + DECODE.format(settings=json.dumps(settings)))
    return json.loads(Path("found.json").read_text())


def texts(found):
    return [[word for word, *_ in words] for words in found]


@needs_librasr
def test_a_hybrid_gives_the_words_and_times_of_passed_in_scores(trained, task_folder, dev_set):
    paths = {"lexicon": task_folder / "lexicon.xml", "lm": task_folder / "lm.arpa"}
    assert api.rasr_config("librasr", "librasr.config", model=trained, **paths) == []
    features = [segment.features for segment in all_segments(dev_set)]
    found = decoded(features, CHUNKS)
    model = api.AcousticModel(trained)
    costs = [0.7 * model.log_prior - model.log_posteriors(one) for one in features]
    passed_in = {"*.label-scorer.type": "no-op", "*.label-scorer.transition-preset": "hmm"}
    assert found["whole"] == decoded(costs, passed_in)["whole"]
    spoken = [segment.orthography.split() for segment in read_corpus(dev_set["corpus"])]
    assert texts(found["online"]) == texts(found["whole"]) == spoken
    assert all(
        all_[: len(early)] == early
        for early, all_ in zip(found["early"], found["online"], strict=True)
    )
    assert any(found["early"])


@needs_librasr
def test_a_ctc_model_of_letters(task_folder):
    """The features are the labels, and the network passes them on."""
    symbols = [*"tsrpoynlgfeu", "<space>"]
    size = len(symbols) + 1
    output = {"class": "softmax", "loss": "ctc", "target": "orth", "with_bias": False}
    options = {"num_outputs": {"data": [size, 2], "orth": [size - 1, 1]}, "num_inputs": size}
    options |= {"target_vocab": {"orth": symbols}, "load": "ctc.h5"}
    config = write_config(network={"output": output}, **options)
    weights = {"output/W": 12 * np.eye(size, dtype=np.float32)}
    write_checkpoint(Path("ctc.h5"), Checkpoint(None, weights, Position(1), None))
    assert (
        main(["rasr-config", "librasr", "--model", config, "--lm", str(task_folder / "lm.arpa")])
        == 0
    )
    letters = [*"less", "<space>", *"go", "<space>", *"note"]
    labels = [index for letter in letters for index in (symbols.index(letter), size - 1)]
    found = decoded([np.eye(size)[labels]], {"*.chunk-frames": "2", "*.right-context-frames": "0"})
    assert texts(found["whole"]) == texts(found["online"]) == [["less", "go", "note"]]
    assert texts(found["early"])[0][:1] == ["less"]


@needs_librasr
@pytest.mark.parametrize("topology", ["hmm", "ctc"])
def test_a_system_takes_samples_and_its_times_count_input_frames(topology):
    write_system(topology)
    assert api.rasr_config("librasr", "librasr.config", model="system") == []
    samples = [(speech(words) * 32768).astype(np.int16) for words in SPOKEN]
    found = decoded(samples, CHUNKS)
    ours = [api.Recogniser("system").transcribe(one, rate=RATE) for one in samples]
    assert texts(found["whole"]) == [one.words for one in ours]
    starts = [start / 100 for words in found["whole"] for _, start, _ in words]
    assert starts == pytest.approx([start for one in ours for start, _ in one.times], abs=0.04)
    if topology == "ctc":
        assert texts(found["online"]) == SPOKEN


@needs_librasr
def test_a_word_that_costs_more_than_the_systems_beam_is_not_pruned():
    write_system("hmm")
    write_search_config(Path("system/search.config"), Scales(20, 0.3), Beam(25, 500))
    api.rasr_config("librasr", "librasr.config", model="system")
    samples = [(speech(words) * 32768).astype(np.int16) for words in SPOKEN]
    wide = decoded(samples, {"*.search-algorithm.score-threshold": "10000"})["whole"]
    assert decoded(samples, {})["whole"] == wide
    assert all(len(words) >= 3 for words in wide)


@needs_librasr
def test_the_manuals_example():
    write_system("ctc")
    soundfile.write("hello.wav", speech(SPOKEN[0]), RATE)
    assert main(["rasr-config", "librasr", "--model", "system"]) == 0
    printed = in_librasr("\n".join(blocks(page("librasr.md"), "python"))).stdout.splitlines()
    assert printed.count(" ".join(SPOKEN[0])) >= 2


TRAPS = """
def outcome(call, *arguments):
    try:
        print("=", call(*arguments))
    except sprint_bridge.api.BridgeError as error:
        print("=", error)
import sprint_bridge.api
outcome(librasr.SearchAlgorithm, librasr.Configuration())
outcome(librasr.SearchAlgorithm, configured(**{"*.lm.file": "absent", "*.lm.image": ""}))
outcome(librasr.SearchAlgorithm, configured(**{"*.search-algorithm.tree-builder-type": ""}))
search = librasr.SearchAlgorithm(configured())
outcome(librasr.SearchAlgorithm, configured())
outcome(search.recognize_segment, np.zeros((0, 80)))
outcome(search.recognize_segment, np.full((9, 80), np.nan))
outcome(search.recognize_segment, np.ones((2, 9, 80)))
outcome(search.recognize_segment, np.ones((9, 160)))
print("=", words(search.recognize_segment(np.ones(30))))
search.enter_segment()
search.finish_segment()
print("=", words(search.get_current_best_traceback()))
print("=", words(search.recognize_segment_n_best(features=np.load("up.npy"), n=2)[0])[0][0])
"""


@needs_librasr
def test_what_would_end_the_process_is_an_error_after_which_the_search_goes_on():
    write_system("ctc")
    api.rasr_config("librasr", "librasr.config", model="system")
    np.save("up.npy", speech(["UP"]) * 32768)
    lines = [line for line in in_librasr(START + TRAPS).stdout.split("\n") if line[:1] == "="]
    expected = ["`lexicon.file` is ''", "`lm.file` is 'absent'", "tree-builder-type", "only one"]
    expected += ["[]", "NaN in frame 0", "shape (2, 9, 80)", "8000 Hz", "[]", "[]", "UP"]
    assert [part in line for part, line in zip(expected, lines, strict=True)] == [True] * 11, lines


@needs_librasr
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"*.label-scorer.type": "typo", "*.label-scorer.scorer-1.type": "typo"}, "is missing or"),
        ({"*.label-scorer.classes": "5"}, "RASR expects 5 classes"),
        ({"*.label-scorer.chunk-frames": "1 s"}, "must be a whole number"),
        ({"*.label-scorer.pymod-config": ""}, "has no model"),
        (None, "first-call-sprint_bridge.register_label_scorer"),
    ],
)
def test_a_wrong_label_scorer_does_not_hang(settings, message):
    write_system("ctc")
    api.rasr_config("librasr", "librasr.config", model="system")
    start = START if settings else START.replace("register()", "")
    result = in_librasr(
        f"{start}librasr.SearchAlgorithm(configured(**{settings or {}}))", status=None
    )
    assert result.returncode
    assert message in result.stdout + result.stderr


def test_without_librasr_one_error_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "librasr", None)
    with pytest.raises(api.BridgeError, match=r"Cannot import librasr.*PYTHONPATH"):
        sprint_bridge.register_label_scorer()


@pytest.mark.parametrize("kind", ["cart", "lookup"])
@pytest.mark.parametrize("looks_ahead", [False, True])
def test_a_tying_of_triphones_is_refused(kind, looks_ahead):
    if kind == "cart":
        question = Question("future[0]" if looks_ahead else "history[0]", frozenset("a"))
        write_cart(Path("tying"), Node(question=question, children=[Node(0), Node(1)]), ["a"])
    else:
        Path("tying").write_text(f"a{{a+a}}.0 0\na{{a+b}}.0 {looks_ahead:d}\na{{b+a}}.0 1\n")
    config = write_config(num_outputs=2, num_inputs=task.DIMENSION, allow_random_model_init=True)
    if looks_ahead:
        with pytest.raises(api.BridgeError, match="right neighbour"):
            api.rasr_config("librasr", "r.config", model=config, state_tying="tying")
    else:
        unset = api.rasr_config("librasr", "r.config", model=config, state_tying="tying")
        assert sorted(unset) == ["LEXICON", "LM"]
