"""Targets that layers compute, as factored hybrids and speaker losses have them."""

from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from sprint_bridge.util.errors import ConfigError
from tests.reference.cases import from_, linear, of
from tests.support import log_softmax

FACTORED = """#!returnn
from returnn.tf.util.data import Dim
time = Dim(dimension=None, kind=Dim.Types.Spatial, description="time")
extern_data = {
    "data": {"dim": 4, "same_dim_tags_as": {"T": time}},
    "classes": {"dim": 6, "sparse": True, "same_dim_tags_as": {"T": time}},
}
def part(expression, dim, name):
    out_type = {"dim": dim, "dtype": "int32", "sparse": True}
    options = {"eval": expression, "out_type": out_type, "register_as_extern_data": name}
    return {"class": "eval", "from": "data:classes", **options}
network = {
    "split_left": part("tf.math.floordiv(source(0), 3)", 2, "left"),
    "split_centre": part("tf.floormod(source(0), 3)", 3, "centre"),
    "encoder": {"class": "slice_nd", "axis": "T", "start": 0, "size": time},
    "embedding": {"class": "linear", "n_out": 2, "with_bias": False, "from": "data:left"},
    "left-output": {"class": "softmax", "loss": "ce", "target": "left", "from": "encoder"},
    "centre-output": {
        "class": "softmax", "loss": "ce", "target": "centre", "from": ["encoder", "embedding"]
    },
}
model, num_epochs, learning_rate, batch_size, chunking = "am", 1, 0.0, 40, "8:8"
"""
RANDOM = np.random.default_rng(0)
FEATURES, LABELS = RANDOM.normal(size=(21, 4)), RANDOM.integers(0, 6, 21)


def mean_surprise(logits, labels):
    return -log_softmax(logits)[np.arange(len(labels)), labels].mean()


def test_a_factored_hybrid_trains_and_gives_the_outputs_that_need_no_label():
    Path("am.config").write_text(FACTORED)
    scores = api.train("am.config", data=[(FEATURES, LABELS)])[1].scores
    weights = read_checkpoint(Path("am.001.h5")).weights
    left = FEATURES @ weights["left-output/W"]
    centre = np.hstack([FEATURES, weights["embedding/W"][LABELS // 3]]) @ weights["centre-output/W"]
    assert scores["train_score_left-output"] == pytest.approx(mean_surprise(left, LABELS // 3))
    assert scores["train_score_centre-output"] == pytest.approx(mean_surprise(centre, LABELS % 3))
    model = api.AcousticModel("am.001.h5", layer="left-output")
    np.testing.assert_allclose(model.log_posteriors(FEATURES), log_softmax(left), atol=1e-5)
    with pytest.raises(ConfigError, match=r"no layer `output`\. Choose one by"):
        api.AcousticModel("am.config").outputs(FEATURES)
    options = {"learning_rate": 0.05, "num_epochs": 3}
    later = api.train("am.config", data=[(FEATURES, LABELS)], options=options | {"model": "more"})
    assert later[3].scores["train_score_centre-output"] < scores["train_score_centre-output"]


def test_a_speaker_loss_on_a_pooled_segment():
    network = {
        "energies": linear(1),
        "weights": of("softmax_over_spatial", **from_("energies")),
        "pooled": {"class": "generic_attention", "weights": "weights", "base": "data"},
        "speaker": of("squeeze", axis="T", register_as_extern_data="who", **from_("data:speaker")),
        "output": of("softmax", loss="ce", target="who", **from_("pooled")),
    }
    config = {"network": network, "num_outputs": {"data": [4, 2], "speaker": [3, 1]}}
    config |= {"model": "am", "num_epochs": 1, "learning_rate": 0.0, "batch_size": 99}
    rows = {2: FEATURES[:5], 1: FEATURES[5:]}
    data = [api.Segment(str(n), row, {"speaker": np.array([n])}) for n, row in rows.items()]
    score = api.train(config, data=data)[1].scores["train_score"]
    weights = read_checkpoint(Path("am.001.h5")).weights
    pooled = [np.exp(log_softmax(row @ weights["energies/W"][:, 0])) @ row for row in rows.values()]
    assert score == pytest.approx(mean_surprise(pooled @ weights["output/W"], list(rows)), rel=1e-5)
