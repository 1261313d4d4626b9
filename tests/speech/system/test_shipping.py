"""`ship`, against the system that it copies."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.nn.io import quantised
from sprint_bridge.util.errors import ConfigError
from tests.support import REFERENCE
from tests.synthetic_speech import spoken


def stored_types(path):
    with h5py.File(path) as file:
        return {dataset.dtype.name for dataset in file["weights"].values()}


def test_a_model_that_scores_in_int8_is_stored_so_and_still_serves(hybrid, monkeypatch, capsys):
    monkeypatch.setattr(quantised, "_MIN_VALUES", 256)
    shutil.copytree(REFERENCE / "recogniser-3", "system")
    description = Path("system/recogniser.json")
    description.write_text(json.dumps(json.loads(description.read_text()) | {"precision": "int8"}))
    assert main(["ship", "system", "--output", "shipped"]) == 0
    assert " MB" in capsys.readouterr().out
    assert stored_types("shipped/recogniser/model.h5") == {"int8", "float32"}
    assert stored_types("shipped/recogniser/aligner.h5") == {"float32"}
    assert stored_types("system/model.h5") == {"float32"}
    shutil.rmtree("system")
    said = spoken(hybrid)
    api.update("shipped", words=["yes"])
    assert main(["transcribe", "shipped", str(hybrid / "data/dev"), "--output", "heard"]) == 0
    assert dict(line.split("\t") for line in Path("heard").read_text().splitlines()) == said
    assert main(["align", "shipped", str(hybrid / "data/dev"), "--output", "aligned.ctm"]) == 0


def test_a_model_that_scores_in_floats_keeps_its_weights(hybrid):
    size = api.ship(hybrid / "system", "shipped")
    assert [path.name for path in Path("shipped").iterdir()] == ["recogniser"]
    assert size > Path("shipped/recogniser/model.h5").stat().st_size
    old, new = (api.AcousticModel(name) for name in (hybrid / "system", "shipped"))
    features = np.random.default_rng(0).normal(size=(20, old.input_dim)).astype(np.float32)
    np.testing.assert_array_equal(new.log_posteriors(features), old.log_posteriors(features))


def test_it_replaces_nothing():
    shutil.copytree(REFERENCE / "recogniser-3", "system")
    with pytest.raises(ConfigError, match="Give --output a new folder"):
        api.ship("system", "system")
