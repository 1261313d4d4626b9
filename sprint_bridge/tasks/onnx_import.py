"""An ONNX model with its labels and front end, as `import` takes it."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sprint_bridge.config.files import parse_json
from sprint_bridge.config.keys import OF_ONNX_MODEL
from sprint_bridge.errors import ConfigError, some_of
from sprint_bridge.formats.atomic import write_file
from sprint_bridge.formats.system import ONNX_MODEL, ONNX_OPTIONS
from sprint_bridge.language.spelling import is_marker
from sprint_bridge.language.vocabulary import is_alphabet, read_vocabulary
from sprint_bridge.pretrained.vocabulary import Vocabulary
from sprint_bridge.scoring.model import AcousticModel
from sprint_bridge.scoring.naming import Overrides, as_overrides

_BLANKS = ("<blank>", "[blank]", "<blk>", "<pad>", "[pad]")
_SEPARATORS = ("|", " ", "<space>", "[space]")


class OnnxImport:
    """Checks that model, labels and front end fit, and stores them in a system."""

    def __init__(
        self,
        path: Path,
        labels: str | os.PathLike[str],
        front_end: str | Mapping[str, Any],
        options: Overrides,
        has_lexicon: bool,
    ) -> None:
        names = read_vocabulary(os.fspath(labels))
        if isinstance(front_end, str):
            front_end = parse_json(front_end, "--front-end")
        given = as_overrides(options)
        if key := min(given.keys() - (OF_ONNX_MODEL - {"labels", "front_end"}), default=None):
            raise ConfigError(f"`import` does not take `{key}` in --options. Leave it out.")
        blanks = [index for index, name in enumerate(names) if name.lower() in _BLANKS]
        if "blank" not in given and len(blanks) != 1:
            raise ConfigError(
                f"It is not clear which label of {labels} is CTC's blank. Give --options blank:N. "
                "A hybrid has none, and decodes in RASR by `rasr-config recognize --model`."
            )
        self._options = {"blank": next(iter(blanks), None), **given}
        self._options |= {"labels": names, "front_end": dict(front_end)}
        model = AcousticModel(path, options=self._options)
        assert model.source.onnx
        assert model.blank is not None
        self._network = model.source.onnx.network
        if len(names) != model.classes:
            raise ConfigError(
                f"{labels} has {len(names)} labels, but {path} has {model.classes} outputs. List "
                "all in their order, the blank too."
            )
        if not self._network.shape.is_distribution:
            raise ConfigError("A search needs scores of labels. Change `onnx_output_kind`.")
        sounds = [name for index, name in enumerate(names) if index != model.blank]
        if not (has_lexicon or is_alphabet(sounds)):
            raise ConfigError(
                f"The labels of {labels} ({some_of(sounds)}) are not letters. Give a --lexicon "
                "that spells the words in them."
            )
        spaces = [i for i, x in enumerate(names) if x.lower() in _SEPARATORS and i != model.blank]
        separator = next(iter(spaces), None)
        markers = {i for i, name in enumerate(names) if is_marker(name) and i != separator}
        self.vocabulary = Vocabulary(
            labels=tuple(names),
            blank=model.blank,
            word_separator=separator,
            markers=frozenset({model.blank, *markers}),
        )

    def save(self, folder: Path) -> None:
        self._network.session.file.copy(folder / ONNX_MODEL)
        found = {"onnx_layout": self._network.layout, "onnx_output_kind": self._network.kind}
        write_file(folder / ONNX_OPTIONS, json.dumps(self._options | found, indent=1).encode())
