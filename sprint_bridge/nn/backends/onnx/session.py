"""ONNX Runtime's session, and which of its inputs and outputs are which."""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from sprint_bridge.nn.config.runtime import OnnxSettings, cpu_threads
from sprint_bridge.nn.io.onnx_file import OnnxFile
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, DataError, SegmentError, some_of
from sprint_bridge.util.extras import import_onnxruntime

_FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_INTEGERS = {"tensor(int32)": np.int32, "tensor(int64)": np.int64}
# By its type and shape alone, it could as well be a speaker or a language.
_LENGTH_NAME = re.compile("len|size|frames", re.I)
_ONLY_FATAL = 4  # Errors are raised too, and would be said twice.


class Session:
    """Runs one segment at a time, so that no padding can change a result.

    Attributes:
        features, lengths, output, output_lengths: ONNX Runtime's `NodeArg`, with `name`, `type`
            and `shape`. The lengths may be None.
    """

    def __init__(self, file: OnnxFile, settings: OnnxSettings) -> None:
        self.file = file
        self.threads = cpu_threads()
        self._by_process: dict[int, Any] = {}
        self._find_inputs(self._runtime().get_inputs(), settings)
        self._find_outputs(self._runtime().get_outputs(), settings)

    def run(self, features: Array, layout: str) -> tuple[Array, int | None]:
        """Takes [T, D]. Returns the output with all its axes, and the length that it is given."""
        value = np.einsum(f"btf->{layout}", features[None])
        feed = {self.features.name: np.ascontiguousarray(value, _FLOATS[self.features.type])}
        if self.lengths:
            shape = [1] * len(self.lengths.shape)
            feed[self.lengths.name] = np.full(shape, len(features), _INTEGERS[self.lengths.type])
        wanted = [port.name for port in (self.output, self.output_lengths) if port]
        try:
            output, *length = self._runtime().run(wanted, feed)
            return output, int(length[0].item()) if length else None
        except Exception as error:  # ONNX Runtime's errors share no class.
            raise SegmentError(
                f"{self.file.path} fails on an input of shape {list(value.shape)}: {_line(error)}"
            ) from error

    def _runtime(self) -> Any:
        """A fork needs its own, as it has none of the old one's threads."""
        onnxruntime = import_onnxruntime()
        if os.getpid() not in self._by_process:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = self.threads
            options.log_severity_level = _ONLY_FATAL
            # The search needs the cores between two segments.
            options.add_session_config_entry("session.force_spinning_stop", "1")
            # ONNX Runtime would map these files, and so see whatever is copied over them.
            data = self.file.external_data()
            try:
                if data:
                    options.add_external_initializers_from_files_in_memory(
                        list(data), list(data.values()), list(map(len, data.values()))
                    )
                self._by_process[os.getpid()] = onnxruntime.InferenceSession(
                    str(self.file.path), options, providers=["CPUExecutionProvider"]
                )
            except Exception as error:
                message = f"ONNX Runtime cannot load {self.file.path}: {_line(error)}"
                raise DataError(message) from error
        return self._by_process[os.getpid()]

    def _find_inputs(self, inputs: Sequence[Any], settings: OnnxSettings) -> None:
        features = [port for port in inputs if port.type in _FLOATS and len(port.shape) in (2, 3)]
        counts = list(filter(_is_count, inputs))
        if len(features) != 1 or len(counts) > 1 or len(inputs) > 1 + len(counts):
            described = ", ".join(f"`{port.name}` {port.type} {port.shape}" for port in inputs)
            raise ConfigError(
                f"{self.file.path} takes {described or 'nothing'}, but can be given only features "
                "and their length. Export it so that it makes its masks and states itself."
            )
        self.features = features[0]
        self.lengths = None
        if counts or settings.lengths:
            likely = [port for port in counts if _LENGTH_NAME.search(port.name)]
            self.lengths = self._one(
                "input is the length", counts, likely, settings.lengths, "`onnx_lengths`"
            )

    def _find_outputs(self, outputs: Sequence[Any], settings: OnnxSettings) -> None:
        # An empty shape may be one that is not known.
        scores = [port for port in outputs if port.type in _FLOATS and len(port.shape) != 1]
        option = "`forward_output_layer` (--layer)"
        self.output = self._one("output has the scores", scores, scores, settings.output, option)
        counts = list(filter(_is_count, outputs))
        self.output_lengths = None
        if (counts or settings.output_lengths) and settings.output_lengths != "none":
            own = [port for port in counts if port.name.startswith(f"{self.output.name}:")]
            # RETURNN may give the size of every axis, and the batch's is a scalar.
            own = [port for port in own if port.shape] or own
            own = [port for port in own if port.name.endswith(":size1")] or own
            likely = own or (counts if len(scores) == 1 else [])
            option = "`onnx_output_lengths` to `none`, or"
            self.output_lengths = self._one(
                "output is the scores' length", counts, likely, settings.output_lengths, option
            )

    def _one(self, role: str, able: list[Any], likely: list[Any], name: str, option: str) -> Any:
        """Returns the one that is named, or else the only likely one."""
        chosen = [port for port in able if port.name == name] if name else likely
        if len(chosen) == 1:
            return chosen[0]
        if not able:
            raise ConfigError(f"In {self.file.path}, no {role}, going by types and shapes.")
        raise ConfigError(
            f"It is not clear which {role} in {self.file.path}. Set {option} to one of "
            f"{some_of((port.name for port in able), 20)}{f', not {name!r}' if name else ''}."
        )


def _is_count(port: Any) -> bool:
    return port.type in _INTEGERS and len(port.shape) <= 1


def _line(error: Exception) -> str:
    return " ".join(str(error).split())
