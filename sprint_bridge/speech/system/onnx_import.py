"""An ONNX model with its labels and front end, as `import` takes it."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sprint_bridge.nn.config.files import parse_json
from sprint_bridge.nn.config.keys import OF_ONNX_MODEL
from sprint_bridge.nn.data.markers import is_marker
from sprint_bridge.nn.data.vocabulary import read_vocabulary
from sprint_bridge.nn.io.onnx_file import OnnxFile
from sprint_bridge.nn.io.system_files import ONNX_FOLDER, ONNX_MODEL, ONNX_OPTIONS
from sprint_bridge.nn.pretrained.label_check import Response, checked_blank, checked_separator
from sprint_bridge.nn.pretrained.vocabulary import Vocabulary
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.nn.scoring.naming import Overrides, as_overrides
from sprint_bridge.speech.system.parts import Writer
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import ConfigError

_BLANKS = ("<blank>", "[blank]", "<blk>", "<pad>", "[pad]")


@dataclass(frozen=True)
class OnnxImport:
    """A model that fits its labels and front end, with the options that a system opens it by."""

    file: OnnxFile
    options: Mapping[str, Any]
    vocabulary: Vocabulary

    def files(self) -> dict[str, Writer]:
        options = json.dumps(self.options, indent=1).encode()
        return {
            ONNX_FOLDER: lambda folder: self.file.copy(folder.parent / ONNX_MODEL),
            ONNX_OPTIONS: lambda path: write_file(path, options),
        }


def read_onnx_model(
    path: Path,
    labels: str | os.PathLike[str],
    front_end: str | Mapping[str, Any],
    options: Overrides,
) -> OnnxImport:
    names = read_vocabulary(os.fspath(labels))
    if isinstance(front_end, str):
        front_end = parse_json(front_end, "--front-end")
    given = as_overrides(options)
    if key := min(given.keys() - (OF_ONNX_MODEL - {"labels", "front_end"}), default=None):
        raise ConfigError(f"`import` does not take `{key}` in --options. Leave it out.")
    given |= {"labels": names, "front_end": dict(front_end)}
    model = AcousticModel(path, options=given)
    assert model.source.onnx
    assert model.front_end
    network = model.source.onnx.network
    if len(names) != model.classes:
        raise ConfigError(
            f"{labels} has {len(names)} labels, but {path} has {model.classes} outputs. List "
            "all in their order, the blank too."
        )
    if not network.shape.is_distribution:
        raise ConfigError("A search needs scores of labels. Change `onnx_output_kind`.")
    response = Response.of(model.scorer, model.front_end)
    named = model.blank if model.blank is not None else _named_blank(names, response)
    blank = checked_blank(names, named, response, is_given=model.blank is not None)
    separator = checked_separator(names, blank, None, response)
    markers = {i for i, name in enumerate(names) if is_marker(name) and i != separator}
    vocabulary = Vocabulary(tuple(names), blank, separator, frozenset({blank, *markers}))
    found = {"blank": blank, "onnx_layout": network.layout, "onnx_output_kind": network.kind}
    return OnnxImport(network.session.file, given | found, vocabulary)


def _named_blank(names: list[str], response: Response) -> int:
    blanks = [index for index, name in enumerate(names) if name.lower() in _BLANKS]
    if not blanks:
        best = int(response.in_silence.argmax())
        raise ConfigError(
            f"No label is named as CTC's blank. Give --options blank:N; in silence the model gives "
            f"label {best}, {names[best]!r}. A hybrid has no blank, and decodes in RASR by "
            "`rasr-config recognize --model`."
        )
    return max(blanks, key=response.in_silence.__getitem__)
