"""The layout of RETURNN's `NextGenHDFDataset`: one HDF dataset for each stream and sequence."""

from typing import Any

import numpy as np
from typing_extensions import override

from sprint_bridge.nn.io.hdf import SequenceFile, as_text, check_limits
from sprint_bridge.util.arrays import Array

_PARSERS = ("feature_sequence", "sparse")


class StreamHdfReader(SequenceFile):
    """Gives every stream under its name, and `input_stream` also as `data`."""

    def __init__(self, path: str, input_stream: str) -> None:
        self._input_stream = input_stream
        super().__init__(path)

    @override
    def _index(self, file: Any) -> tuple[Array, dict[str, Array]]:
        streams = file["streams"]
        tags = file["seq_names"][()]
        if self._input_stream not in streams:
            raise ValueError(
                f"it has the streams {', '.join(streams)}, but `input_stream_name` is "
                f"{self._input_stream!r}"
            )
        lengths = {}
        for name, stream in streams.items():
            if (parser := as_text(stream.attrs["parser"])) not in _PARSERS:
                raise ValueError(f"its stream {name} has the parser {parser!r}, which is not read")
            group = stream["data"]
            shapes = [group[_entry(as_text(tag))].shape for tag in tags]
            lengths[name] = np.array([shape[0] for shape in shapes], np.int64)
            check_limits(name, lengths[name], shapes[0][1:] if shapes else ())
        return tags, lengths | {"data": lengths[self._input_stream]}

    @override
    def _read(self, file: Any, index: int) -> tuple[dict[str, Array], Array | None]:
        entry = _entry(self.tags[index])
        streams = {name: stream["data"][entry][()] for name, stream in file["streams"].items()}
        return streams | {"data": streams[self._input_stream]}, None


def _entry(tag: str) -> str:
    """In HDF a slash would start a group."""
    return tag.replace("/", "\\")
