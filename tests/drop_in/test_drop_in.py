"""The command lines that i6_core's jobs run, and the files that those jobs then expect."""

import os
import runpy
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from sprint_bridge.nn.io.lazy import read_all
from sprint_bridge.nn.io.learning_rates import read_history
from sprint_bridge.nn.io.tf_checkpoint import open_tf_checkpoint
from tests.support import ROOT, all_segments, meta_dataset, python, write_config, write_hdf

RETURNN_ROOT = ROOT / "sprint_bridge" / "drop_in" / "returnn"
ENDINGS = ("data-00000-of-00001", "h5", "index", "meta")
DATA = meta_dataset(classes="labels")
JOB = {"use_tensorflow": True, "train": DATA, "dev": DATA, "model": "models/epoch", "num_epochs": 3}


def script(name, *arguments):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:  # noqa: PT012
        patch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(RETURNN_ROOT / name), run_name="__main__")
    return ended.value.code


def rnn(*arguments, **options):
    return script("rnn.py", write_config("job.config", **JOB | options), *arguments)


@pytest.fixture(scope="module")
def job_folder(tmp_path_factory, dev_set):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("job"))
        segments = list(all_segments(dev_set))
        write_hdf("features.hdf", {s.name: s.features for s in segments})
        write_hdf("labels.hdf", {s.name: s.targets["classes"][:, None] for s in segments[::-1]})
        assert rnn(task="train") == 0
    return folder


@pytest.fixture
def model(job_folder):
    """The newest epoch of a finished training job, whose files are in the working folder."""
    shutil.copytree(job_folder, ".", dirs_exist_ok=True)
    return api.AcousticModel("job.config")


def posteriors(model):
    return np.concatenate([model.outputs(s.features) for s in all_segments(DATA)])


def test_the_root_is_printed_and_its_parent_loads_the_plugin(capsys):
    assert main(["returnn-root"]) == 0
    assert capsys.readouterr().out == f"{RETURNN_ROOT}\n"
    code = f"""
import importlib.util, sys
assert importlib.util.find_spec("returnn") is None
sys.path.insert(0, "{RETURNN_ROOT}/..")
import returnn.SprintInterface, sprint_bridge
print(returnn.SprintInterface.feedInputForwarding is sprint_bridge.feedInputForwarding)
"""
    assert python(code).stdout == "True\n"


def test_tensorflow_reads_what_training_leaves(model):
    from sprint_bridge.nn.backends.tensorflow.framework import tf

    expected = [f"epoch.00{epoch}.{ending}" for epoch in (1, 2, 3) for ending in ENDINGS]
    assert sorted(os.listdir("models")) == [*expected, "epoch.lock"]
    theirs = tf.train.load_checkpoint("models/epoch.003")
    ours = read_checkpoint(Path("models/epoch.003.h5"))
    lstms = {f"{layer}/rec/{name}" for layer in ("fw", "bw") for name in ("W", "W_re", "b")}
    assert theirs.get_variable_to_shape_map().keys() == {
        *lstms,
        "output/W",
        "output/b",
        "global_step",
    }
    assert theirs.get_tensor("global_step") == ours.position.step
    i, f, g, o = np.split(ours.weights["fw/kernel"], 4, axis=1)
    np.testing.assert_array_equal(theirs.get_tensor("fw/rec/W"), np.hstack([g, i, f, o]))
    tf.compat.v1.MetaGraphDef.FromString(Path("models/epoch.003.meta").read_bytes())


def test_a_job_that_was_killed_before_returnns_files_adds_them(model):
    before = Path("models/epoch.003.index").read_bytes()
    Path("models/epoch.003.index").unlink()
    assert rnn() == 0
    assert Path("models/epoch.003.index").read_bytes() == before


def test_only_our_files_are_removed_or_replaced(model):
    for epoch in (1, 3):
        Path(f"models/epoch.00{epoch}.meta").write_bytes(b"RETURNN's")
    cleanup = "{'keep_last_n': 1, 'keep_best_n': 0, 'keep': []}"
    assert rnn("++start_epoch", "3", "++cleanup_old_models", cleanup) == 0
    returnns = [ending for ending in ENDINGS if ending != "h5"]
    assert set(os.listdir("models")) == {
        *(f"epoch.001.{ending}" for ending in returnns),
        *(f"epoch.003.{ending}.unused-1" for ending in returnns),
        *(f"epoch.003.{ending}" for ending in ENDINGS),
        "epoch.lock",
    }


def test_forward_priors_and_eval_take_data_and_output_from_the_config(model):
    for ending in ("index", "meta", "data-00000-of-00001"):  # as the job for the best epoch does
        os.symlink(f"models/epoch.003.{ending}", f"best.{ending}")
    job = {"load": "best", "model": None, "log": ["./returnn.log"]}
    Path("output.hdf").touch()
    forward = {"task": "forward", "eval": DATA, "output_file": "output.hdf"}
    assert rnn(**job, **forward) == 2
    assert rnn(**job, **forward, forward_override_hdf_output=True) == 0
    with h5py.File("output.hdf") as file:
        np.testing.assert_allclose(file["inputs"], posteriors(model), atol=1e-6)
    assert rnn(**job, task="compute_priors", output_file="prior.txt") == 0
    np.testing.assert_allclose(
        np.exp(np.loadtxt("prior.txt")), posteriors(model).mean(0), rtol=1e-4
    )

    files = ("++eval_output_file", "total", "++eval_output_file_per_seq", "each")
    assert rnn("++task", "eval", *files, **job, output_per_seq_format=["seq_tag", "seq_len"]) == 0
    score = eval(Path("total").read_text())["dev"]["score"]["cost:output"]
    assert score == pytest.approx(read_history(Path("rates"))[3].scores["dev_score"], rel=1e-4)
    assert Path("each").read_text().split() == [f"{s.name};{s.frames}" for s in all_segments(DATA)]
    assert f"dev: score {score:.6f}" in Path("returnn.log").read_text()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("++task nop", 0, ""),
        ("++task search", 2, "task 'search' is not offered"),
        ("++backend torch", 2, "PyTorch"),
        ("++task forward", 2, "Set `eval`"),
        ("++task", 2, "pairs `++key value`"),
    ],
)
def test_other_tasks(arguments, status, message, model, capsys):
    assert rnn(*arguments.split()) == status
    assert message in capsys.readouterr().err


def test_a_pytorch_config_is_refused_before_its_imports(capsys):
    assert rnn(backend="torch", code="import returnn.frontend") == 2
    assert "is a PyTorch config" in capsys.readouterr().err


def test_averages_agree_in_both_forms(model):
    arguments = (
        "--checkpoints",
        "002,003",
        "--prefix",
        "models/epoch.",
        "--output_path",
        "a/e.003",
    )
    assert script("tools/tf_avg_checkpoints.py", *arguments) == 0
    prefixes = map(Path, ("models/epoch.002", "models/epoch.003", "a/e.003"))
    second, third, mean = (read_all(open_tf_checkpoint(prefix)) for prefix in prefixes)
    assert mean.pop("global_step") == third["global_step"]
    for name, array in mean.items():
        np.testing.assert_allclose(array, (second[name] + third[name]) / 2, atol=1e-7)

    best = api.average("job.config", "best.h5", best=2)
    assert [path.name for path in best] == ["epoch.002.h5", "epoch.003.h5"]
    api.average("job.config", "epochs.index", epochs=[3, 2])
    assert main("average models/epoch.002.index models/epoch.003 --output mixed.h5".split()) == 0
    expected = posteriors(api.AcousticModel("a/e.003", config="job.config"))
    for name, config in (("best.h5", None), ("mixed.h5", None), ("epochs.index", "job.config")):
        actual = posteriors(api.AcousticModel(name, config=config))
        np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert np.exp(api.priors(api.AcousticModel("best.h5"))).sum() == pytest.approx(1, abs=1e-4)


def test_averaging_refuses_other_networks_and_unknown_scores(model):
    other = {"network": {"output": {"class": "softmax", "n_out": 3}}, "num_inputs": 2}
    api.export(api.AcousticModel(other | {"allow_random_model_init": True}), "other.index")
    with pytest.raises(api.BridgeError, match="differ in 'bw/rec/W'"):
        api.average(["other", "models/epoch.003.index"], "mean.index")
    with pytest.raises(api.BridgeError, match="--score to one of: dev_error, dev_score"):
        api.average("job.config", "mean.h5", best=2, score="dev_scor")
    assert not list(Path().glob("mean*"))


def test_export_writes_what_training_wrote(model):
    assert api.export(model, "exported.index") < 1e-5
    for ending in ("index", "meta", "data-00000-of-00001"):
        assert (
            Path(f"exported.{ending}").read_bytes()
            == Path(f"models/epoch.003.{ending}").read_bytes()
        )


def test_a_network_with_further_inputs_is_exported():
    streams = {"data": {"dim": 2}, "ivector": {"dim": 2, "shape": (2,)}}
    network = {
        "sum": {"class": "combine", "kind": "add", "from": ["data", "data:ivector"]},
        "output": {"class": "softmax", "n_out": 3, "from": "sum"},
    }
    config = {"network": network, "extern_data": streams, "allow_random_model_init": True}
    assert api.export(api.AcousticModel(config), "am.index") == 0
    assert open_tf_checkpoint(Path("am"))["output/W"].shape == (2, 3)
