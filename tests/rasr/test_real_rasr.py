"""Every shipped RASR config in real RASR, on the synthetic task."""

import os
import re
import signal
from pathlib import Path

import pytest

from sprint_bridge import api
from sprint_bridge.nn.io.bliss import read_corpus
from sprint_bridge.rasr.configs.templates import MODES
from sprint_bridge.rasr.transcripts import logged_words
from tests.support import (
    BLSTM,
    ROOT,
    all_segments,
    assert_same_weights,
    needs_rasr,
    run,
    scores,
    with_output,
    write_config,
)

pytestmark = needs_rasr


def children(parent):
    tasks = Path(f"/proc/{parent}/task").glob("*/children")
    return [int(pid) for path in tasks for pid in path.read_text().split()]


def rasr_children():
    names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in children(os.getpid())}
    return [pid for pid, name in names.items() if name.startswith(("nn-trainer", "lattice"))]


def test_every_shipped_config_is_run_here():
    source = "".join(path.read_text() for path in Path(__file__).parent.glob("*.py"))
    shipped = ROOT / "rasr_configs"
    included = re.findall(
        r"/([\w-]+)\.config", "".join(p.read_text() for p in shipped.glob("*.config"))
    )
    assert {path.stem for path in shipped.glob("*.config")} == {
        *MODES,
        *included,
        *("recognize-system", "librasr-system", "librasr-ctc"),
    }
    assert [mode for mode in MODES if f'"{mode}"' not in source] == []


def test_hosted_training_equals_training_on_a_child_that_is_killed(
    rasr, train_set, monkeypatch, capsys
):
    config = write_config(
        batching="laplace:.5", partition_epoch=2, dev=rasr.dataset(part="dev"), num_epochs=3
    )
    log = rasr.run("train", model=config).stderr
    assert ("dev score" in log, "sprint_bridge: warning" in log) == (True, False)
    killed = []

    def kill_once(segment):
        if not killed and rasr_children():
            killed.append(os.kill(rasr_children()[0], signal.SIGKILL))
        return segment

    options = {"model": "child", "dev": None, "segment_transform": kill_once, "buffer_megabytes": 0}
    api.train(config, options=options | {"train": rasr.dataset()})
    assert_same_weights("models/am.003.h5", "child.003.h5", 0)
    assert re.search(
        r"killed by SIGKILL at segment 'train/\d+/1'. Its log", capsys.readouterr().err
    )
    assert not rasr_children()
    # Our reader goes by the alignment's symbols and RASR by its numbers; both must agree.
    read = (all_segments(data) for data in (rasr.dataset(), train_set))
    for sent, stored in zip(*read, strict=True):
        assert sent.targets["classes"].tolist() == stored.targets["classes"].tolist()


def test_four_ways_to_decode_give_the_same_right_transcripts(rasr, trained, dev_set):
    model = api.AcousticModel(trained)
    api.priors(model, output="prior.xml")
    api.forward(model, dev_set, "posteriors.cache", compress=True)
    api.export(model, "model.onnx")
    given = {"model": trained, "prior": "prior.xml"}
    logs = [rasr.run(mode, "dev", **given) for mode in ("recognize", "recognize-trainer")]
    logs.append(rasr.run("recognize-onnx", "dev", onnx="model.onnx", **given))
    logs.append(rasr.run("recognize-cache", "dev", features="posteriors.cache", **given))
    spoken = [segment.orthography.split() for segment in read_corpus(dev_set["corpus"])]
    assert [logged_words(log.stdout) for log in logs] == [spoken] * 4


def test_rasrs_alignment_agrees_with_the_synthesised_one(rasr, trained, dev_set):
    rasr.run("align", "dev", model=trained, alignment="new.cache")
    model = api.AcousticModel(trained)
    old, new = (
        api.evaluate(model, dev_set | given).total for given in ({}, {"alignment": "new.cache"})
    )
    assert (new.count, new.errors <= old.errors) == (old.count, True)
    before = Path("new.cache").read_bytes()
    again = rasr.run("align", "dev", status=1, model=trained, alignment="new.cache")
    assert "new.cache exists, and RASR would keep its old results" in again.stderr
    assert Path("new.cache").read_bytes() == before


@pytest.mark.parametrize(
    ("mode", "network"),
    [
        ("train-criterion", BLSTM),
        ("train-unaligned", with_output(BLSTM, loss="ctc", target="orth")),
    ],
)
def test_other_training_modes(mode, network, rasr):
    rasr.run(mode, model=write_config(network=network))
    assert scores()[1] < 0.9 * scores()[0]


def test_flat_start_hosted_and_with_automata_from_the_pool(rasr, train_set):
    loss_opts = {"am_scale": 0.5, "tdp_scale": 0.1, "prior_scale": 0.2}
    loss_opts["sprint_opts"] = rasr.child("automata") | {
        "numInstances": 2,
        "minPythonControlVersion": 4,
    }
    config = write_config(network=with_output(BLSTM, loss="fast_bw", loss_opts=loss_opts))
    rasr.run("flat-start", model=config)
    assert scores()[1] < scores()[0]
    api.train(config, data=train_set, options="model:pool")
    assert_same_weights("models/am.002.h5", "pool.002.h5", 0)


def test_lattice_training_hosted_and_in_a_pool_that_loses_a_worker(
    rasr, trained, train_set, capsys
):
    start = Path(trained).with_name("am.002.h5")
    for mode in ("lattices-denominator", "lattices-numerator", "lattices-merge"):
        rasr.run(mode, model=start)
    options = {"import_model_train_epoch1": str(start), "learning_rate": 1e-3, "max_seqs": 1}
    smoothing = {key: train_set[key] for key in ("alignment", "state_tying")} | {
        "ce_smoothing": 0.01
    }

    def config(mode):
        pool = rasr.child(mode, model=trained) | {"numInstances": 2}
        loss_opts = {"prior_scale": 0.7, "sprint_opts": pool, **smoothing}
        return write_config(
            network=with_output(BLSTM, loss="sprint", loss_opts=loss_opts, dropout=0), **options
        )

    rasr.run("mmi", model=config("mmi"))
    assert scores()[1] < scores()[0]
    kill = {
        "init_train_epoch_posthook": lambda epoch: epoch == 2 and os.kill(rasr_children()[0], 9)
    }
    api.train("am.config", data=train_set, options={"model": "pool", **kill})
    assert_same_weights("models/am.002.h5", "pool.002.h5", 0)
    assert "killed by SIGKILL" in capsys.readouterr().err
    api.train(config("smbr"), data=train_set, options="model:smbr,max_seqs:3,seq_train_parallel:1")
    assert scores()[1] < scores()[0] < 0
    assert not rasr_children()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("trainer-output-dimension = 30", "RASR has 30 classes, but `num_outputs` gives 34"),
        ("shuffle = true", "`shuffle = false`"),
        ("buffer-size = 3", "`buffer-size`"),
    ],
)
def test_a_mistake_ends_rasr_with_one_message(more, message, rasr):
    log = rasr.run(
        "train", model=write_config(), more=f"[neural-network-trainer]\n{more}", status=1
    ).stderr
    assert log.count(message) == 1
    assert log.count("Traceback") <= 1
    assert not Path("models/am.001.h5").exists()


def test_rasr_fails_in_mid_epoch_in_a_plain_c_locale(rasr, train_set):
    """The fourth segment's transcript is not in the lexicon. The folder has an umlaut."""
    segments = Path(train_set["corpus"]).read_text().split("<orth>")
    segments[4] = f"unheard {segments[4]}"
    Path("corpus.xml").write_text("<orth>".join(segments))
    # Without this lemma, RASR skips the word with a warning.
    unknown = '<lemma special="unknown"><orth>[UNKNOWN]</orth></lemma></lexicon>'
    lexicon = (rasr.folder / "lexicon.xml").read_text().replace("</lexicon>", unknown)
    Path("lexicon.xml").write_text(lexicon)
    network = with_output(BLSTM, loss="fast_bw")
    options = {"batching": "default", "max_seqs": 1, "buffer_megabytes": 0, "log": "lög"}
    config = write_config(network=network, model="mödels/am", **options)
    command = rasr.write("flat-start", model=config, corpus="corpus.xml", lexicon="lexicon.xml")
    assert "unheard" in run(*command, status=1, env={"LC_ALL": "C"}).stderr
    assert "am.001.h5" not in os.listdir("mödels")
    assert "Training" in Path("lög").read_text()


def test_doctor_finds_this_rasr_able():
    (finding,) = [finding for finding in api.doctor() if finding.subject == "RASR"]
    assert (finding.level, "imports the package" in finding.detail) == ("ok", True)
