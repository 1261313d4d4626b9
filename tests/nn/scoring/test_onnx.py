"""An ONNX file as a model, against NumPy and against ONNX Runtime called directly."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.util.extras import import_onnxruntime
from tests.onnx_models import KERNEL, run_directly, write_graph, write_onnx
from tests.support import log_softmax, write_config

FEATURES = np.random.default_rng(1).normal(size=(50, 8)).astype(np.float32)
MATRIX = KERNEL[:, :, 0].T.copy()
WAVEFORM = {"class": "waveform", "sample_rate": 800, "normalised": False}


def logits(stride=1):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(FEATURES, [(1, 1), (0, 0)]), 3, 0)
    return np.einsum("tdk,cdk->tc", windows[::stride], KERNEL)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["logits", "probabilities", "log_probabilities", "costs"])
@pytest.mark.parametrize(
    ("layout", "stride", "lengths"),
    [
        ("btf", 1, ""),
        ("btf", 4, "int32[B]"),
        ("tbf", 1, "int64[B]"),
        ("tbf", 3, ""),
        ("bft", 7, "int64"),
    ],
)
def test_axes_rate_and_kind_are_found(kind, layout, stride, lengths):
    model = api.AcousticModel(write_onnx(kind, layout, stride, lengths=lengths))
    assert (model.input_dim, model.classes, model.frame_step) == (8, 5, stride)
    assert f"({layout})" in api.info(model).onnx
    assert f"({kind}," in api.info(model).onnx
    assert_close(model.log_posteriors(FEATURES), log_softmax(logits(stride)))


@pytest.mark.parametrize("kind", ["logits", "probabilities", "log_probabilities"])
def test_outputs_are_the_runtimes_own(kind):
    expected = run_directly(write_onnx(kind), x=FEATURES[None])[0]
    assert_close(api.AcousticModel("am.onnx").outputs(FEATURES), expected)


def test_a_doubtful_kind_is_asked_for_and_the_user_overrules():
    with pytest.raises(api.BridgeError, match="Set `onnx_output_kind`"):
        api.AcousticModel(write_onnx("sigmoids"))
    model = api.AcousticModel("am.onnx", options="onnx_output_kind:values")
    assert_close(model.outputs(FEATURES), 1 / (1 + np.exp(-logits())))
    model = api.AcousticModel(write_onnx(), options="onnx_output_kind:costs")
    assert_close(model.log_posteriors(FEATURES), log_softmax(-logits()))


PRODUCT = "y = MatMul(x, w)"


@pytest.mark.parametrize(
    ("signature", "more", "asked", "options"),
    [
        ("(float[T,8] x) => (float[T,5] y)", "", None, ""),
        ("(float[B,T,8] x) => (float[B,T,5] y)", "", None, ""),
        ("(float[B,T,D] x) => (float[B,T,5] y)", "", "onnx_layout", "onnx_layout:btf,num_inputs:8"),
        ("(float[B,T,8] x, int64[B] n) => (float[B,T,5] y)", "", "onnx_lengths", "onnx_lengths:n"),
        (
            "(float[B,T,8] x) => (float[B,T,5] aux, float[B,T,5] y)",
            "aux = Neg(y)",
            "--layer.*'aux', 'y'",
            "forward_output_layer:y",
        ),
        (
            "(float[B,T,8] x) => (float[B,T,5] y, int64[1] language)",
            "language = Constant<value = int64[1] {3}>()",
            "onnx_output_lengths",
            "onnx_output_lengths:none",
        ),
    ],
)
def test_what_is_ambiguous_is_asked_for(signature, more, asked, options):
    write_graph(signature, f"{PRODUCT} {more}", w=MATRIX)
    if asked:
        with pytest.raises(api.BridgeError, match=asked):
            api.AcousticModel("am.onnx")
    assert_close(api.AcousticModel("am.onnx", options=options).outputs(FEATURES), FEATURES @ MATRIX)


@pytest.mark.parametrize(("batch", "time"), [("y:size0", "y:size1"), ("y:size1", "y:size0")])
def test_the_batchs_size_is_not_taken_for_the_length(batch, time):
    write_graph(
        f'(float[B,T,8] x, int64[B] n_len) => (float[B,T,8] y, int64 "{batch}", int64[B] "{time}")',
        f'y = LogSoftmax<axis=2>(x) "{batch}" = Size(n_len) "{time}" = Identity(n_len)',
    )
    assert_close(api.AcousticModel("am.onnx").log_posteriors(FEATURES), log_softmax(FEATURES))


def test_padding_is_cut_off_by_the_named_length():
    signature = "(float[1,T,8] x, int32[1] size) => (float[1,U,5] z, int32[1] n)"
    body = f"{PRODUCT} z = Pad(y, pads) n = Identity(size)"
    write_graph(signature, body, w=MATRIX, pads=np.array([0, 0, 0, 0, 9, 0]))
    model = api.AcousticModel("am.onnx", options="onnx_output_lengths:n")
    assert_close(model.outputs(FEATURES), FEATURES @ MATRIX)


@pytest.mark.parametrize(
    ("inputs", "body", "message"),
    [
        ("float[1,100,8] x", "z = Identity(y)", "fixed length"),
        ("float[B,100,8] x", "z = Identity(y)", "fixed length"),
        ("float[B,T,8] x", "z = Reshape(y, traced)", r"fails on an input of shape \[1, 121, 8\]"),
        ("float[B,T,8] x", "z = ReduceMean<axes=[1]>(y)", "one axis of time"),
        ("float[B,T,8] x", "z = Concat<axis=1>(y, y)", "242 outputs for 121 frames"),
        ("float[B,T,8] x, bool[B,T] mask", "z = Identity(y)", "`mask` .* only features"),
    ],
)
def test_models_that_cannot_serve(inputs, body, message):
    signature = f"({inputs}) => (float[A,U,5] z)"
    write_graph(signature, f"{PRODUCT} {body}", w=MATRIX, traced=np.array([1, 100, 5]))
    with pytest.raises(api.BridgeError, match=message):
        api.AcousticModel("am.onnx")


def test_a_model_that_cuts_long_segments_is_noticed():
    ends = {"first": np.array([0]), "last": np.array([400]), "axis": np.array([1])}
    body = f"{PRODUCT} z = Slice(y, first, last, axis)"
    write_graph("(float[1,T,8] x) => (float[1,U,5] z)", body, w=MATRIX, **ends)
    with pytest.raises(api.BridgeError, match="400 outputs for 500 frames"):
        api.AcousticModel("am.onnx").outputs(np.tile(FEATURES, (10, 1)))


@pytest.mark.parametrize("shape", ["B,N", "B,N,1", "1,1,N"])
def test_a_model_of_samples_needs_the_front_end(shape):
    body = f"x = Reshape(audio, frames) {PRODUCT}"
    signature = f"(float[{shape}] audio) => (float[1,T,5] y)"
    write_graph(signature, body, w=MATRIX, frames=np.array([1, -1, 8]))
    with pytest.raises(api.BridgeError, match="`waveform`"):
        api.AcousticModel("am.onnx")
    model = api.AcousticModel({"load": "am.onnx", "front_end": WAVEFORM})
    assert_close(model.outputs(model.front_end.features(FEATURES.ravel())), FEATURES @ MATRIX)


def with_external_data(location):
    Path("model").mkdir()
    model = onnx.load(write_onnx())
    onnx.save(model, "model/am.onnx", save_as_external_data=True, location="w", size_threshold=400)
    model = onnx.load("model/am.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    Path("model/am.onnx").write_bytes(model.SerializeToString())
    return "model/am.onnx"


@pytest.mark.parametrize("location", ["../w", "absolute", "link"])
def test_external_data_stays_in_the_folder(location):
    path = with_external_data(os.path.abspath("w") if location == "absolute" else location)
    shutil.copy("model/w", "w")
    Path("model/link").symlink_to("../w")
    with pytest.raises(api.BridgeError, match="leads outside its folder"):
        api.AcousticModel(path)


def import_model(path="am.onnx", labels="<blank> | a b c", **given):
    Path("labels").write_text("\n".join(labels.split()))
    api.import_model(path, "system", **{"labels": "labels", "front_end": WAVEFORM} | given)


def test_a_system_holds_the_external_data_and_sets_no_other_options():
    Path("linked.onnx").symlink_to(with_external_data("w"))  # as Sisyphus's outputs are
    import_model("linked.onnx")
    shutil.rmtree("model")
    model = api.AcousticModel("system")
    assert (model.blank, model.labels[2]) == (0, "a")
    assert_close(model.outputs(FEATURES), logits())
    data = Path("system/recogniser/onnx/w")
    data.write_bytes(bytes(data.stat().st_size))
    assert_close(model.outputs(FEATURES), logits())
    Path("system/recogniser/onnx.json").write_text(json.dumps({"log": "file"}))
    with pytest.raises(api.BridgeError, match="sets `log`"):
        api.AcousticModel("system")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"labels": "_ | a b c"}, "blank:N"),
        ({"labels": "<blank> a b c"}, "4 labels, but am.onnx has 5"),
        ({"labels": "<blank> th@@ e a b"}, "--lexicon"),
        ({"front_end": '{"class": "log_mel", "sample_rate": 8000}'}, "40 features.* takes 8"),
        ({"front_end": None}, "--front-end"),
    ],
)
def test_an_import_that_does_not_fit(given, message):
    with pytest.raises(api.BridgeError, match=message):
        import_model(write_onnx(), **given)
    assert not Path("system").exists()


def test_the_commands_that_score():
    model = api.AcousticModel(write_onnx("costs"))
    labels = np.arange(50) % 5
    data = [(FEATURES, labels)]
    expected = log_softmax(logits())
    error = np.mean(expected.argmax(1) != labels)
    total = api.evaluate(model, data).total
    assert_close([total.score, total.error_rate], [-expected[range(50), labels].mean(), error])
    assert_close(api.analyze(model, data).error_rate, error)
    assert_close(np.exp(api.priors(model, data)), np.exp(expected).mean(0))


@pytest.mark.parametrize(
    "command",
    [
        "train am.onnx",
        "average am.onnx am.onnx --output mean.h5",
        "export am.onnx --output am.h5",
        "export system --output other.onnx",
        "info am.onnx --options scorer_precision:int8",
        "info am.config",
    ],
)
def test_the_others_refuse_in_one_line(command, capsys):
    import_model(write_onnx())
    write_config(load="am.onnx")
    capsys.readouterr()
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "ONNX" in line


@pytest.mark.parametrize(
    "form", [{"kind": "probabilities"}, {"layout": "tbf"}, {"lengths": "int64[B]"}]
)
def test_what_rasr_would_misread_is_left_to_the_plugin(form):
    with pytest.raises(api.BridgeError, match="Use the mode recognize"):
        api.rasr_config("recognize-onnx", "r.config", model=write_onnx(**form))


@pytest.mark.parametrize(("chosen", "seen"), [(None, "1"), ("0", "0")])
def test_telemetry_is_off_before_the_runtime_loads_unless_the_user_chose(chosen, seen, monkeypatch):
    Path("onnxruntime.py").write_text(
        "import os\nSEEN = os.environ.get('ORT_DISABLE_TELEMETRY')\ndisable_telemetry_events = int"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "onnxruntime")
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    if chosen:
        monkeypatch.setenv("ORT_DISABLE_TELEMETRY", chosen)
    assert seen == import_onnxruntime().SEEN
    sources = Path(api.__file__).parents[1].rglob("*.py")
    assert [p.name for p in sources if b"import onnxruntime" in p.read_bytes()] == ["extras.py"]
