"""An encoder that is taken apart computes what the whole one does."""

import numpy as np
import pytest

from sprint_bridge.nn.pretrained import parts
from sprint_bridge.nn.pretrained.loading import load_encoder
from sprint_bridge.nn.scoring.model import AcousticModel
from tests.support import REFERENCE


def outputs(encoder, features):
    encoder.save("part.h5")
    return AcousticModel("part.h5").outputs(features)


@pytest.mark.parametrize("family", ["whisper", "wav2vec2", "xls-r"])
def test_the_parts_give_the_outputs_of_the_whole(family):
    folder = REFERENCE / "transformers" / family
    whole = load_encoder(folder)
    features = whole.front_end.features(np.random.default_rng(0).normal(0, 0.1, 8000))
    assert parts.depth_of(whole) == 2
    first = outputs(parts.lower_layers(whole, 1), features)
    joined = outputs(parts.upper_layers(whole, 1), first)
    assert joined == pytest.approx(outputs(whole, features), abs=1e-4)
    short = outputs(parts.shortened(whole, 1), features)
    assert short == pytest.approx(outputs(load_encoder(folder, levels=1), features), abs=1e-4)
    both = np.hstack([first, outputs(parts.lower_layers(whole, 2), features)])
    assert outputs(parts.side_by_side(whole, [1, 2]), features) == pytest.approx(both, abs=1e-4)
