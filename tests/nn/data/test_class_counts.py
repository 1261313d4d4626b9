"""Labels whose source states another number of classes than the network has."""

import h5py
import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.demo import task
from sprint_bridge.util.errors import ConfigError
from tests.support import FEED_FORWARD, meta_dataset, write_config, write_hdf


def model_of(classes, **options):
    config = write_config(network=FEED_FORWARD, num_outputs=classes, allow_random_model_init=True)
    return api.AcousticModel(config, options=options)


@pytest.mark.parametrize(
    "use",
    [
        api.evaluate,
        api.analyze,
        lambda model, data: api.priors(model, data, method="counts"),
        lambda _, data: api.train("am.config", data=data, options="on_bad_segment:skip"),
    ],
    ids=["eval", "analyze", "priors", "train"],
)
def test_a_smaller_tying_is_refused(use, dev_set):
    with pytest.raises(ConfigError, match=f"{task.CLASSES} classes by the state tying .* but 50"):
        use(model_of(50), dev_set)


def test_only_what_uses_the_labels_minds_them(dev_set):
    assert len(list(api.classify(model_of(50), dev_set))) == 6


def test_phonemes_of_another_tying_are_refused(dev_set):
    with pytest.raises(ConfigError, match=rf"has {task.CLASSES} classes, but .* has 50"):
        api.analyze(model_of(50), dev_set, phonemes=dev_set["state_tying"])


def test_a_transform_may_map_the_labels(dev_set):
    def to_silence_or_not(segment):
        return segment.replace(targets={"classes": segment.targets["classes"] // task.SILENCE})

    model = model_of(2, segment_transform=to_silence_or_not)
    assert api.analyze(model, dev_set).labels == ["0", "1"]
    with pytest.raises(ConfigError, match="classes by the state tying"):
        api.evaluate(model_of(50, segment_transform=lambda segment: segment), dev_set)


@pytest.mark.parametrize(("stated", "fits"), [(1, True), (50, True), (34, False)])
def test_the_number_that_an_hdf_file_states(stated, fits):
    write_hdf("features.hdf", {"a": np.ones((3, task.DIMENSION), np.float32)})
    write_hdf("labels.hdf", {"a": np.arange(3)})
    with h5py.File("labels.hdf", "a") as file:
        file.attrs["inputPattSize"] = stated
    if fits:
        assert api.evaluate(model_of(50), meta_dataset(classes="labels")).total.count == 3
    else:
        with pytest.raises(ConfigError, match=r"34 classes by labels\.hdf, but 50"):
            api.evaluate(model_of(50), meta_dataset(classes="labels"))


@pytest.mark.parametrize(("classes", "warnings"), [(4, 0), (8, 1)])
def test_labels_of_no_stated_size_get_a_warning_if_they_stay_low(classes, warnings, capsys):
    data = [(np.ones((200, task.DIMENSION)), np.arange(200) % 4)]
    api.train(write_config(network=FEED_FORWARD, num_outputs=classes), data=data)
    assert capsys.readouterr().err.count("only the first 4 of the network's") == warnings
