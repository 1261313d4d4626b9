"""State tyings, tuning, CTC and low frame rates in real RASR, on the synthetic task."""

import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.demo import task
from sprint_bridge.nn.io.archive import Archive
from sprint_bridge.nn.io.bliss import read_corpus
from sprint_bridge.nn.io.checkpoint import Checkpoint, Position, write_checkpoint
from sprint_bridge.nn.io.state_tying import read_state_tying
from sprint_bridge.nn.scoring.scorer import Scorer
from sprint_bridge.rasr.tools import find_tool
from sprint_bridge.rasr.transcripts import logged_words
from tests.onnx_models import write_onnx
from tests.support import (
    BLSTM,
    all_segments,
    needs_rasr,
    python,
    run,
    with_output,
    write_config,
)

pytestmark = needs_rasr

READ_LATTICES = """include recognize.config
[flf-lattice-tool]
channels.ctm.file = best.ctm
[flf-lattice-tool.network]
initial-nodes = segments
segments.type = speech-segment
segments.links = 0->reader:1 0->dump:1
reader.type = archive-reader
reader.format = flf
reader.path = $(LATTICES)
reader.links = best
best.type = best
best.links = dump
dump.type = dump-traceback
dump.format = ctm
dump.dump.channel = ctm
dump.links = end
end.type = sink
"""


def spoken(dev_set):
    return [segment.orthography.split() for segment in read_corpus(dev_set["corpus"])]


def test_the_dumped_tying_gives_the_classes_and_serves_as_a_tying(rasr, trained, dev_set):
    assert api.rasr_config("state-tying", "t.config") == ["LEXICON"]
    rasr.run("state-tying")
    dumped, known = read_state_tying("state-tying.txt"), read_state_tying(dev_set["state_tying"])
    assert {state: dumped[state] for state in known.keys() & dumped.keys()}.items() <= known.items()
    assert max(dumped.values()) + 1 == task.CLASSES
    given = {"state_tying": "state-tying.txt", "lm_scale": 7, "beam": 20, "prior_scale": 0.5}
    result = rasr.run("recognize", "dev", model=trained, **given)
    assert (logged_words(result.stdout), "at scale 0.5" in result.stderr) == (spoken(dev_set), True)
    assert "lm.scale = 7\n" in Path("recognize.config").read_text()


def test_a_mode_asks_only_for_what_it_needs_and_derives_the_classes(task_folder):
    unset = api.rasr_config("align", "a.config", input_dim=16, lexicon=task_folder / "lexicon.xml")
    assert sorted(unset) == ["ALIGNMENT", "CORPUS", "FEATURES", "MODEL"]
    assert Path(f"placeholder.16x{task.CLASSES}.mix").exists()
    assert api.rasr_config("features", "f.config") == ["CORPUS", "FEATURES", "AUDIO_DIR"]
    with pytest.raises(api.BridgeError, match="no use for --beam"):
        api.rasr_config("train", "t.config", beam=3)


def test_a_tying_that_does_not_fit_the_model_is_our_error(rasr, dev_set):
    model = write_config(num_outputs=50)
    with pytest.raises(
        api.BridgeError, match=r"monophone tying .* 34 classes, but the model has 50"
    ):
        rasr.write("recognize", model=model)
    with pytest.raises(api.BridgeError, match=r"tying.txt has 34 classes, but the model has 50"):
        rasr.write("train", model=model, state_tying=dev_set["state_tying"])
    rasr.write("recognize", model=model, classes=50)


def test_rasr_refuses_a_tying_that_only_it_knows(rasr):
    given = {"model": write_config(num_outputs=50), "classes": 50}
    assert "50 != 34" in rasr.run("train", status=1, **given).stderr
    assert not Path("models/am.001.h5").exists()


def test_decoding_writes_lattices_whose_best_path_is_its_result(rasr, trained, dev_set):
    log = rasr.run("recognize", "dev", model=trained, lattices="lattices").stdout
    assert logged_words(log) == spoken(dev_set)
    Path("read.config").write_text(READ_LATTICES)
    run(find_tool("flf-tool"), "--config=read.config")
    lines = Path("best.ctm").read_text().splitlines()
    best = [line.split()[4] for line in lines if not line.startswith(";;")]
    assert [word for word in best if word[0] != "["] == [w for s in spoken(dev_set) for w in s]
    wrong_tool = run(find_tool("speech-recognizer"), "--config=recognize.config", status=None)
    assert wrong_tool.returncode != 0
    assert "run-this-with-flf-tool" in wrong_tool.stderr


@pytest.mark.parametrize("mode", ["recognize", "recognize-trainer", "lattices-denominator"])
def test_tune_equals_rasrs_own_runs_and_scores_once(mode, rasr, trained, monkeypatch, capsys):
    api.priors(api.AcousticModel(trained), output="prior.xml")
    given = {"model": trained, "prior": "prior.xml", "transition_scale": 0.2, "prior_scale": 0.3}
    Path("own.log").write_text(rasr.run(mode, "dev", lm_scale=150, **given).stdout)
    rasr.write(mode, "dev", more="[*]\nlog.channel = own.log", corpus=None, **given)
    files, calls, score = sorted(Path().rglob("*")), [], Scorer.log_posteriors
    monkeypatch.setattr(
        Scorer, "log_posteriors", lambda *given: calls.append(given[1].name) or score(*given)
    )
    corpus = f"*.CORPUS={task.source(rasr.folder, 'dev').corpus}"
    assert main(["tune", f"{mode}.config", "--set", corpus, "--lm-scales", "10", "150"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    own = api.wer("own.log").total
    assert rows[1][:3] + rows[1][4:7] == ["10", "0.3", "0.2", "0", "0", "0"]
    assert rows[2][3:7] == [str(count) for count in vars(own).values()]
    assert (own.errors > 0, sorted(Path().rglob("*"))) == (True, files)
    assert calls == [segment.name for segment in read_corpus(corpus.partition("=")[2])]


def test_tune_finds_its_way_from_a_bad_scale_and_draws(rasr, trained):
    rasr.write("recognize", "dev", model=trained, lm_scale=150)
    tuning = api.tune("recognize.config", plot="scales.png")
    assert tuning.best.counts.errors < tuning.trials[0].counts.errors
    assert Path("scales.png").read_bytes()[1:4] == b"PNG"


def test_a_hybrid_that_shortens_time_on_all_four_paths(rasr, trained, dev_set):
    half = {
        "class": "pool",
        "mode": "avg",
        "pool_size": (2,),
        "padding": "same",
        "from": ["fw", "bw"],
    }
    start = str(Path(trained).with_name("am.012.h5"))
    config = write_config(
        network=with_output(BLSTM, **{"from": "half"}) | {"half": half}, load=start
    )
    model = api.AcousticModel(config)
    api.priors(model, output="prior.xml")
    api.forward(model, dev_set, "posteriors.cache")
    api.export(model, "model.onnx")

    def word_ends(mode, **given):
        onnx = "model.onnx" if mode == "recognize-onnx" else None
        log = rasr.run(mode, "dev", prior="prior.xml", onnx=onnx, **given).stdout
        assert logged_words(log) == spoken(dev_set)
        items = re.findall(r"t=\s*(\d+)\s+s=\s*\S+ +(.*?) +/[^/\n]*/ +\S+$", log, re.M)
        return [int(end) for end, word in items if word[0] != "["]

    ends = [
        word_ends(m, model=config) for m in ("recognize", "recognize-trainer", "recognize-onnx")
    ]
    ends.append(word_ends("recognize-cache", model=config, features="posteriors.cache"))
    assert ends == [ends[0]] * 4
    assert np.abs(np.subtract(ends[0], word_ends("recognize", model=trained))).mean() < 2


@pytest.mark.parametrize(
    "vocabulary", [[*"tsrpoynlgfeu", "<space>"], None], ids=["letters", "bytes"]
)
def test_ctc_from_a_cache_and_from_onnx(vocabulary, rasr, dev_set):
    """The features are the labels of each transcript, and the network passes them on."""
    symbols = vocabulary or [chr(byte) for byte in range(256)]
    size, segments = len(symbols) + 1, []
    for segment in read_corpus(dev_set["corpus"]):
        letters = [c if c in symbols else "<space>" for c in segment.orthography.strip()]
        labels = [index for letter in letters for index in (symbols.index(letter), size - 1)]
        segments.append(api.Segment(segment.name, np.eye(size, dtype=np.float32)[labels]))
    output = {"class": "softmax", "loss": "ctc", "target": "orth", "with_bias": False}
    options = {"num_outputs": {"data": [size, 2], "orth": [size - 1, 1]}, "num_inputs": size}
    options |= {"target_vocab": {"orth": vocabulary}} if vocabulary else {}
    config = write_config(network={"output": output}, load="ctc.h5", **options)
    weights = {"output/W": 12 * np.eye(size, dtype=np.float32)}
    write_checkpoint(Path("ctc.h5"), Checkpoint(None, weights, Position(1), None))
    model = api.AcousticModel(config)
    api.forward(model, segments, "scores.cache")
    given = {"model": config, "features": "scores.cache", "lattices": "lattices"}
    log = rasr.run("recognize-ctc-cache", "dev", **given).stdout
    assert logged_words(log) == spoken(dev_set)
    assert {f"{segment.name}.flf.gz" for segment in segments} <= {*Archive("lattices").names()}
    if vocabulary:
        api.export(model, "ctc.onnx")
        given = {"model": config, "features": "scores.cache", "onnx": "ctc.onnx", "lexicon": None}
        assert logged_words(rasr.run("recognize-ctc-onnx", "dev", **given).stdout) == spoken(
            dev_set
        )
        tuning = api.tune("recognize-ctc-onnx.config", lm_scales=[1, 5000])
        assert [trial.counts.errors > 0 for trial in tuning.trials] == [False, True]


def test_counting_a_prior_needs_neither_checkpoint_nor_tensorflow(dev_set):
    config = write_config(network=BLSTM)
    files = [f"--{key.replace('_', '-')}={dev_set[key]}" for key in ("alignment", "state_tying")]
    arguments = ["priors", config, "--method=counts", "--data", dev_set["features"], *files]
    python(
        f"import sys; from sprint_bridge.cli.main import main; main({[*arguments, '--output=p']})\n"
        "assert 'tensorflow' not in sys.modules"
    )
    labels = np.concatenate([s.targets["classes"] for s in all_segments(dev_set)])
    assert np.loadtxt("p")[task.SILENCE] == pytest.approx(math.log(np.mean(labels == task.SILENCE)))


def test_tune_on_onnx_in_a_flow_with_a_subnetwork_and_a_relative_bundle(
    rasr, trained, dev_set, tmp_path_factory
):
    model = api.AcousticModel(trained)
    api.priors(model, output="prior.xml")
    api.export(model, "am.onnx")
    parts = tmp_path_factory.mktemp("parts")  # The working folder has a blank, which RASR splits.
    shutil.copy(dev_set["features"], parts / "1.cache")
    (parts / "all.bundle").write_text("1.cache\n")
    given = {"model": trained, "prior": "prior.xml", "onnx": "am.onnx", "lm_scale": 150}
    own = rasr.run("recognize-onnx", "dev", features=parts / "all.bundle", **given).stdout
    Path("own.log").write_text(own)
    flow = Path("onnx.flow").read_text()
    outer = flow.replace('to="model"', 'to="model:in"').replace('m="model"', 'm="model:features"')
    Path("onnx.flow").write_text(outer.replace('filter="onnx-forward"', 'filter="inner"'))
    inner = flow.replace('<node name="features" filter="generic-cache" id="$(id)"/>', "")
    inner = inner.replace("<out ", '<in name="in"/><out ').replace(
        'from="features"', 'from="net:in"'
    )
    Path("inner.flow").write_text(inner)
    config = Path("recognize-onnx.config")
    config.write_text(config.read_text().replace("\nmodel.", "\nmodel.model."))
    good, bad = api.tune(config, lm_scales=[10, 150]).trials
    assert (good.counts.errors, bad.counts) == (0, api.wer("own.log").total)
    assert bad.counts.errors > 0


def test_a_foreign_onnx_model_on_every_path_and_tuned(rasr, dev_set):
    """It has no lengths, names of its own, and gives the logits of one Gaussian a class."""
    segments = list(all_segments(dev_set))
    features = np.concatenate([segment.features for segment in segments])
    labels = np.concatenate([segment.targets["classes"] for segment in segments])
    sums = np.eye(task.CLASSES, dtype=np.float32)[labels].T @ features
    means = sums / np.bincount(labels, minlength=task.CLASSES).clip(1)[:, None].astype(np.float32)
    model = write_onnx(kernel=means[:, :, None], bias=-(means**2).sum(axis=1) / 2)
    assert "no prior" in rasr.run("recognize", "dev", status=1, model=model).stderr
    api.priors(api.AcousticModel(model), dev_set, "prior.xml")
    given = {"model": model, "prior": "prior.xml", "prior_scale": 0.1, "lm_scale": 3}
    own = rasr.run("recognize-onnx", "dev", **given).stdout
    assert any(logged_words(own))
    for mode in ("recognize-trainer", "recognize"):
        assert logged_words(rasr.run(mode, "dev", **given).stdout) == logged_words(own)
    Path("own.log").write_text(own)
    assert api.tune("recognize.config", lm_scales=[3]).best.counts == api.wer("own.log").total


def test_a_segment_list_is_not_blamed_on_the_buffer(rasr, dev_set, capsys):
    by_length = sorted(all_segments(dev_set), key=lambda segment: segment.frames)
    Path("list").write_text(f"{by_length[2].name}\n")
    listed = rasr.dataset(part="dev", more="[*.corpus]\nsegments.file = list")
    assert [segment.name for segment in all_segments(listed)] == [by_length[2].name]
    assert "buffer-size" not in capsys.readouterr().err
    size = f"[neural-network-trainer]\nbuffer-size = {by_length[-1].frames - 1}"
    small = rasr.dataset(part="dev", more=size)
    assert len(list(all_segments(small))) < len(by_length)
    assert "buffer-size" in capsys.readouterr().err
