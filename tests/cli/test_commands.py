import csv
import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.cli.arguments import app
from sprint_bridge.cli.main import main
from sprint_bridge.demo import task
from sprint_bridge.nn.io.archive import Archive
from sprint_bridge.nn.io.flow_cache import read_features
from sprint_bridge.nn.io.prior import read_log_prior
from sprint_bridge.util.log import log, log_running_copy, start_logging
from tests.reference import cases
from tests.support import (
    BLSTM,
    FEED_FORWARD,
    REFERENCE,
    ROOT,
    all_segments,
    blocks,
    log_softmax,
    page,
    python,
    reference_arrays,
    run,
    with_output,
    write_config,
)


@pytest.fixture
def command(capsys):
    def call(*arguments, status=0):
        try:
            result = main([str(argument) for argument in arguments])
        except SystemExit as end:
            result = end.code
        output = capsys.readouterr()
        assert result == status, output.err
        return output.out if status == 0 else output.err

    return call


@pytest.fixture
def aligned(dev_set):
    return [
        "--data",
        dev_set["features"],
        "--alignment",
        dev_set["alignment"],
        "--state-tying",
        dev_set["state_tying"],
    ]


@pytest.fixture
def truth(trained, dev_set):
    """Log posteriors and labels of all dev frames."""
    model, segments = api.AcousticModel(trained), list(all_segments(dev_set))
    scores = np.concatenate([model.log_posteriors(segment.features) for segment in segments])
    return scores, np.concatenate([segment.targets["classes"] for segment in segments])


@pytest.mark.parametrize("name", [name for name in app if not name.startswith("-")])
def test_help_has_an_example_that_parses(name, command):
    _, example = command(name, "--help").split("Example: sprint-bridge ")
    assert app.parse_args(shlex.split(example))[0] is app[name].default_command
    assert f"`{name}" in page("commands.md")


def test_help_groups_the_commands_as_the_manual_does(command):
    panels = re.findall(r"^(\w.*):\n((?:  \w.*\n)+)", command("--help"), re.M)
    listed = {title: set(re.findall(r"^  ([\w-]+):", rows, re.M)) for title, rows in panels}
    tables = re.findall(r"^## (.*)\n\n(?:\w.*\n\n)?((?:\|.*\n)+)", page("commands.md"), re.M)
    assert listed == {
        title: set(re.findall(r"^\| `([\w-]+)", rows, re.M)) for title, rows in tables
    }
    assert set().union(*listed.values()) == {name for name in app if not name.startswith("-")}


def test_the_manuals_command_lines_parse():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    text = "".join(block for path in pages for block in blocks(path.read_text(), "sh"))
    lines = re.findall(r"^sprint-bridge ([^>|#&\n]*)", text.replace("\\\n", ""), re.M)
    assert len(lines) > 10
    for words in (shlex.split(line) for line in lines if "${" not in line):
        assert app.parse_args(words)[0] is app[words[0]].default_command


def test_flags_take_several_values_and_text_stays_text():
    def parse(line):
        return app.parse_args(line.split())[1].arguments

    assert parse("eval m --data [1] none")["data"].data == ["[1]", "none"]
    assert parse("average m --epochs 8 9 10 --output a")["flags"] == {"epochs": [8, 9, 10]}
    tune = parse("tune --set a=1 c --set=--b=2 --lm-scales 1 2.5")
    assert (tune["set"], tune["flags"]) == (["a=1", "--b=2"], {"lm_scales": [1, 2.5]})
    assert parse("run c ++a -1 ++b --c")["overrides"] == ("++a", "-1", "++b", "--c")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name a command"),
        ("[b]old[/b]", "[b]old[/b]"),
        ("info m --epoch 1.5", "--epoch"),
        ("average m --output a --epochs 1 0", "--epochs"),
        ("tune c --lm-scales nan", "--lm-scales"),
        ("tune c --set a", "KEY=VALUE"),
        ("eval m --segments list", "--data"),
        ("demo --audio --no-rasr", "only one"),
    ],
)
def test_a_wrong_argument_is_one_line_with_status_2(arguments, message, command):
    (line,) = command(*arguments.split(), status=2).splitlines()
    assert message in line


def test_help_and_doctor_need_no_numpy():
    python(
        "import sys; sys.modules['numpy'] = None\n"
        "from sprint_bridge import api; from sprint_bridge.cli.main import main\n"
        "assert main(['--help']) == main(['--version']) == 0\n"
        "assert next(api.doctor()).subject == 'Python'"
    )


def test_the_version(command):
    assert command("--version") == f"{version('sprint_bridge')}\n"


def test_every_public_name_imports():
    assert [getattr(api, name).__name__ for name in api.__all__] == api.__all__


def test_light_commands_load_no_tensorflow(trained):
    code = f"""
import sys
from sprint_bridge.cli.main import main
assert main(["info", {trained!r}]) == 0
assert main(["rasr-config", "recognize", "--model", {trained!r}]) == 0
assert "tensorflow" not in sys.modules
"""
    output = python(code).stdout
    assert re.search(
        r"Epoch: 12\n.*Parameters: 3,634\n.*\nfw +rec +12 +1,392 +data\n", output, re.S
    )
    assert "--*.LEXICON=..." in output
    assert f"PYTHON = {sys.executable}\n" in Path("recognize.config").read_text()
    assert Path("placeholder.16x34.mix").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("forward {model} --data absent.hdf --output new.hdf", 1, "absent.hdf .* does not exist"),
        ("forward {model} --data {data} --output old", 2, "old exists. Give --force"),
        ("forward {model} --data {data} --output new --epoch 40", 1, "Epoch 40 .* does not exist"),
        ("forward {model} --data {data}", 2, "required: --output"),
        ("eval {model} --data {data} --output new", 1, "give --alignment and --state-tying"),
        ("info absent\nconfig", 1, r"absent\\nconfig"),
        ("export {model} --output new.zip", 2, "must end in .onnx"),
        ("serve {model} --host 0.0.0.0", 2, "needs a token"),
        ("rasr-config train --corpus a#b.xml", 2, "syntax to RASR"),
        ("train {model}", 2, "no data to train on"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_file(
    arguments, status, message, command, trained, dev_set
):
    Path("old").write_text("kept")
    words = [word.format(model=trained, data=dev_set["features"]) for word in arguments.split(" ")]
    lines = [
        line
        for line in command(*words, status=status).splitlines()
        if not re.search("Scoring|Running the package", line)
    ]
    assert len(lines) == 1
    assert re.search(message, lines[0])
    assert (os.listdir(), Path("old").read_text()) == (["old"], "kept")


def test_a_full_stdout_and_an_unwritable_file_are_named(command, trained):
    with open("/dev/full", "w") as full:
        words = [sys.executable, "-m", "sprint_bridge", "returnn-root"]
        environment = os.environ | {"PYTHONUNBUFFERED": ""}
        result = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, env=environment)
    assert result.returncode == 1
    assert result.stderr == b"sprint-bridge: error: stdout: No space left on device.\n"
    Path("file").touch()
    assert command("eval", trained, "--output", "file/x", status=1).endswith("file: File exists.\n")


def test_a_full_log_is_named_once(capsys):
    start_logging([("/dev/full", 3)])
    log.info("first")
    log.info("second")
    start_logging()
    first, warning, second = capsys.readouterr().err.splitlines()
    assert (first, second) == ("sprint_bridge: first", "sprint_bridge: second")
    assert "Cannot write the log /dev/full" in warning


def test_a_copy_that_is_asked_for_but_cannot_run_is_refused(monkeypatch):
    Path("other/sprint_bridge").mkdir(parents=True)
    Path("other/sprint_bridge/__init__.py").touch()
    monkeypatch.syspath_prepend("other")
    with pytest.raises(api.BridgeError, match="other/sprint_bridge is asked for"):
        log_running_copy()


def test_debug_gives_the_traceback():
    with pytest.raises(api.BridgeError):
        main(["info", "absent", "--debug"])


@pytest.mark.parametrize("backend", ["native", "tensorflow"])
def test_forward_round_trips_tags_lengths_and_values(backend):
    options = {"network": FEED_FORWARD, "allow_random_model_init": True, "scorer_backend": backend}
    model, random = api.AcousticModel(write_config(**options)), np.random.default_rng(0)
    names = {"007": 1, "=ü/<b>": 7, "long": 300}
    segments = [
        api.Segment(name, random.normal(size=(n, task.DIMENSION))) for name, n in names.items()
    ]
    api.forward(model, segments, "out.hdf", compress=True)
    for given, read in zip(segments, all_segments("out.hdf"), strict=True):
        assert read.name == given.name
        np.testing.assert_allclose(read.features, model.outputs(given.features), atol=1e-6)
    with h5py.File("out.hdf") as file:
        assert file["seqLengths"][()].tolist() == [[1, 0], [7, 0], [300, 0]]
        assert (file.attrs["numTimesteps"], len(file["labels"]), file["inputs"].compression) == (
            308,
            34,
            "gzip",
        )


def test_forward_a_hidden_layer_and_a_cache(command, trained, dev_set, truth):
    Path("list").write_text("dev/000/1\r\n")
    given = [trained, "--data", dev_set["features"], "--segments", "list"]
    command("forward", *given, "--layer", "bw", "--output", "bw.hdf")
    command("forward", *given, "--output", "out.cache")
    (hidden,) = all_segments("bw.hdf")
    values, times = read_features(Archive("out.cache"), "dev/000/1")
    assert hidden.features.shape == (len(values), 12)
    np.testing.assert_allclose(values, truth[0][: len(values)], atol=1e-6)
    np.testing.assert_allclose(hidden.times, times, atol=1e-6)


def test_priors(command, trained, aligned, truth):
    scores, labels = truth
    counts = np.bincount(labels, minlength=task.CLASSES)
    expected = {
        "mean": np.log(np.exp(scores).mean(axis=0)),
        "log-mean": log_softmax(scores.mean(axis=0)),
        "counts": np.log(np.maximum(counts, counts[counts > 0].min()) / len(labels)),
    }
    for method, prior in expected.items():
        command("priors", trained, *aligned, "--method", method, "--output", "p.xml", "--force")
        np.testing.assert_allclose(read_log_prior("p.xml"), prior, atol=1e-4)


def test_eval_classify_and_analyze(command, trained, aligned, truth):
    (scores, labels), best = truth, truth[0].argmax(axis=1)
    rows = [
        line.split("\t") for line in command("eval", trained, *aligned, "--by-segment").splitlines()
    ]
    assert [row[0] for row in rows[1:]] == [f"dev/00{index}/1" for index in range(6)] + ["total"]
    expected = [len(labels), -scores[range(len(labels)), labels].mean(), np.mean(best != labels)]
    assert list(map(float, rows[-1][1:])) == pytest.approx(expected, abs=1e-5)
    lines = command("classify", trained, *aligned).splitlines()
    assert [int(label) for line in lines for label in line.split("\t")[1].split()] == best.tolist()
    report = command(
        "analyze", trained, *aligned, "--phonemes", "--table", "t.csv", "--plot", "p.png"
    )
    assert f"Frame error: {np.mean(best // 3 != labels // 3):.2%}" in report
    table = {row[0]: row[1:] for row in csv.reader(Path("t.csv").read_text().splitlines())}
    assert int(table["si"][-1]) == np.sum((labels == task.SILENCE) & (best == task.SILENCE))
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_an_output_is_what_its_name_says(trained, dev_set):
    model = api.AcousticModel(trained)
    api.forward(model, dev_set, "dev.cache.hdf")
    api.forward(model, dev_set, "dev.cache.1")
    assert h5py.is_hdf5("dev.cache.hdf")
    assert "dev/000/1" in Archive("dev.cache.1")
    with pytest.raises(api.BridgeError, match=r"p.pdf must end in \.png"):
        api.analyze(model, dev_set, plot="p.pdf")
    with pytest.raises(api.BridgeError, match=r"p.svg must end in \.png"):
        api.tune("recognize.config", plot="p.svg")


def test_a_ctc_model_through_the_commands(command, dev_set):
    options = {"target_vocab": {"orth": list(task.LEXICON)}, "num_epochs": 1, "dev": dev_set}
    config = write_config(network=with_output(BLSTM, loss="ctc", target="orth"), **options)
    command("train", config, "--data", dev_set["features"], "--corpus", dev_set["corpus"])
    model = api.AcousticModel("models/am.001.h5")
    total, trained = api.evaluate(model, dev_set).total, api.info(model).history[1].scores
    assert (total.score, total.error_rate) == pytest.approx(
        (trained["dev_score"], trained["dev_error"]), rel=1e-4
    )
    assert {
        word for _, words in api.classify(model, dev_set) for word in words
    } <= task.LEXICON.keys()
    assert [
        api.priors(model, dev_set, method=method).argmax() for method in ("mean", "counts")
    ] == [8, 8]


@pytest.mark.parametrize("output", ["out.onnx", "saved", "out.h5"])
def test_exports_of_returnns_checkpoint_give_returnns_posteriors(output, command):
    sizes = {"num_inputs": cases.INPUTS, "num_outputs": cases.CLASSES}
    config = write_config(network=cases.blstm("nativelstm2"), **sizes)
    command("export", REFERENCE / "returnn.003", "--config", config, "--output", output)
    features = reference_arrays()["features"]
    batch = {"data": np.stack([features, features]), "data_len": np.int32([13, 15])}
    if output == "out.onnx":
        import onnxruntime

        scores = onnxruntime.InferenceSession(output).run(["classes"], batch)[0][0, :13]
    elif output == "saved":
        from sprint_bridge.nn.backends.tensorflow.framework import tf

        serve = tf.saved_model.load(output).signatures["serving_default"]
        scores = serve(**{key: tf.constant(value) for key, value in batch.items()})["classes"][
            0, :13
        ]
    else:
        scores = api.AcousticModel(output).log_posteriors(features[:13])
    np.testing.assert_allclose(
        scores, np.log(reference_arrays()["nativelstm2|outputs|13"]), atol=1e-5
    )


def test_a_conformer_with_a_front_end_exports_to_onnx():
    options = "allow_random_model_init:1,model:None,window:3,num_inputs:60"
    model = api.AcousticModel(
        REFERENCE.parents[1] / "examples" / "conformer.config", options=options
    )
    assert api.export(model, "out.onnx") < 1e-4


def test_doctor_runs_with_a_broken_tensorflow_and_another_pythons_rasr():
    Path("tensorflow.py").write_text("raise ImportError('libcudnn is missing')")
    Path("nn-trainer.linux-x86_64-standard").write_bytes(b"\0libpython2.7.so\0")
    Path("nn-trainer.linux-x86_64-standard").chmod(0o755)
    arguments = ["doctor", "--rasr", ".", write_config(chunking="x")]
    output = run(
        sys.executable, "-m", "sprint_bridge", *arguments, status=1, env={"PYTHONPATH": "."}
    ).stdout
    problems = re.findall(r"problem (\w+): (.*)\n +-> ", output)
    assert [subject for subject, _ in problems] == ["TensorFlow", "RASR", "Config"]
    assert all(
        cause in output
        for cause in ("libcudnn", "embeds Python 2.7", "`chunking`", "ok      NumPy")
    )


def test_the_demo_without_rasr(command):
    rate = re.search(r"synthetic.*Word error rate: ([\d.]+) %", command("demo", "--no-rasr"), re.S)
    assert float(rate[1]) < 5
    assert Path("sprint-bridge-demo/models/am.004.h5").exists()
