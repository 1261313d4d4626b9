"""A model with a speaker vector as its second input, trained and decoded in real RASR."""

from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.nn.io.archive import new_archive
from sprint_bridge.nn.io.bliss import read_corpus
from sprint_bridge.nn.io.flow_cache import write_features
from sprint_bridge.rasr.transcripts import logged_words
from tests.support import all_segments, assert_same_weights, needs_rasr, write_config, write_hdf

pytestmark = needs_rasr

STREAMS = {"data": {"dim": 16}, "classes": {"dim": 34, "sparse": True}}
STREAMS |= {"speaker": {"shape": (16,)}, "gain": {"dim": 1}}
# Only with the right vector and the right gain does it get the task's features back.
RESTORED = {"class": "eval", "eval": "(source(0) - source(1)) / source(2)"}
NETWORK = {
    "restored": RESTORED | {"from": ["data", "data:speaker", "data:gain"]},
    "fw": {"class": "rec", "n_out": 12, "direction": 1, "from": "restored"},
    "bw": {"class": "rec", "n_out": 12, "direction": -1, "from": "restored"},
    "output": {"class": "softmax", "loss": "ce", "from": ["fw", "bw"]},
}


@pytest.fixture
def segments(dev_set):
    """Also writes them, with the vectors as i6_core's IVectorExtractionJob does."""
    random = np.random.default_rng(0)
    shifted = []
    with new_archive(Path("x.cache")) as features, new_archive(Path("v.cache")) as vectors:
        for segment in all_segments(dev_set):
            speaker = random.normal(0, 5, 16).astype(np.float32)
            gain = random.uniform(0.5, 4, (segment.frames, 1)).astype(np.float32)
            values = segment.features * gain + speaker
            write_features(features, segment.name, values, segment.times + 7)
            write_features(vectors, segment.name, speaker[None], np.array([[0, 999999.0]]))
            targets = {**segment.targets, "speaker": speaker, "gain": gain}
            shifted.append(api.Segment(segment.name, values, targets))
    write_hdf("gain.hdf", {segment.name: segment.targets["gain"] for segment in shifted})
    return shifted


def test_the_recogniser_hears_the_same_words_as_through_forward(rasr, trained, segments, dev_set):
    start = str(Path(trained).with_name("am.012.h5"))
    options = {"import_model_train_epoch1": start, "learning_rate": 1e-3, "num_epochs": 1}
    config = write_config(network=NETWORK, extern_data=STREAMS, **options)
    given = {"features": "x.cache", "extra_inputs": {"speaker": "v.cache", "gain": "gain.hdf"}}
    rasr.run("train", "dev", model=config, **given)
    api.train(config, data=segments, options="model:direct")
    assert_same_weights("models/am.001.h5", "direct.001.h5", 0)

    model = api.AcousticModel(config)
    api.priors(model, output="prior.xml")
    api.forward(model, segments, "scores.cache")
    common = {"model": config, "prior": "prior.xml"}
    cached = rasr.run("recognize-cache", "dev", features="scores.cache", **common).stdout
    spoken = [segment.orthography.split() for segment in read_corpus(dev_set["corpus"])]
    assert logged_words(cached) == spoken
    for mode in ("recognize", "recognize-trainer"):
        assert logged_words(rasr.run(mode, "dev", **common, **given).stdout) == spoken
    assert api.tune("recognize.config", lm_scales=[10]).best.counts.errors == 0
    rasr.run("align", "dev", model=config, alignment="new.cache", **given)
