"""What the commands that score a dataset do when a source lacks a segment."""

from pathlib import Path

import pytest

from sprint_bridge import api
from sprint_bridge.nn.io.archive import Archive, ArchiveWriter
from sprint_bridge.util.errors import SegmentError
from tests.support import FEED_FORWARD, write_config


@pytest.fixture(params=["features", "alignment"])
def gap(request, dev_set):
    """The dev set with one segment missing from one cache, and that segment's name."""
    whole = Archive(dev_set[request.param])
    name = whole.names()[0].removesuffix(".attribs")
    with Path("gap.cache").open("wb") as file:
        writer = ArchiveWriter(file)
        for entry in set(whole.names()) - {name}:
            writer.add(entry, whole.read(entry))
        writer.finish()
    return dev_set | {request.param: "gap.cache"}, name


def test_the_source_is_named_or_the_segment_skipped(gap, trained, dev_set, capsys):
    data, name = gap
    with pytest.raises(SegmentError, match=rf"'{name}' is missing from the \w+ cache gap.cache"):
        api.evaluate(api.AcousticModel(trained), data)
    model = api.AcousticModel(trained, options="on_bad_segment:skip")
    whole, rest = (api.evaluate(model, given).segments for given in (dev_set, data))
    assert [score.name for score in rest] == [score.name for score in whole if score.name != name]
    assert "1 (missing from a source)" in capsys.readouterr().err


def test_training_skips_it_too(gap, capsys):
    config = write_config(network=FEED_FORWARD, num_epochs=1, on_bad_segment="skip")
    assert list(api.train(config, data=gap[0])) == [1]
    assert f"'{gap[1]}' is missing from" in capsys.readouterr().err
