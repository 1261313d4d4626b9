"""A published model's files, in a folder or on huggingface.co. Only JSON and safetensors open."""

import functools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.config.options import Options
from sprint_bridge.errors import DataError
from sprint_bridge.formats.lazy import LazyArray, LazyWeights
from sprint_bridge.limits import MAX_SMALL_TEXT_BYTES
from sprint_bridge.text import read_text

_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_DESCRIPTIONS = (
    "config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer_config.json",
    "vocab.json",
    "added_tokens.json",
    _INDEX,
)


class DownloadError(DataError):
    """A model is no folder, and could not be fetched from the hub either."""


class ModelSource:
    """A folder, or the hub's `OWNER/NAME` or `OWNER/NAME@REVISION`. The converters read it.

    The hub's weights are fetched last, so that an unsupported model costs no large download.
    """

    def __init__(self, name: str | os.PathLike[str]) -> None:
        self.name = os.fspath(name)
        self._is_on_hub = not os.path.isdir(name)
        self._folder = self._download(*_DESCRIPTIONS) if self._is_on_hub else Path(name)

    def has(self, file: str) -> bool:
        """Takes one of the JSON files."""
        return (self._folder / file).exists()

    def options(self, file: str) -> Options:
        path = self._folder / file
        try:
            values = json.loads(read_text(path, "model's file", MAX_SMALL_TEXT_BYTES))
        except (ValueError, RecursionError) as error:
            raise DataError(f"{path} is no valid JSON: {error}.") from error
        return Options(values, f"{file} of {self.name}")

    def audio_options(self) -> Options:
        """Returns the settings of the feature extractor, which have had two places."""
        if self.has("processor_config.json") and not self.has("preprocessor_config.json"):
            return self.options("processor_config.json").section("feature_extractor")
        return self.options("preprocessor_config.json")

    def weights(self) -> LazyWeights:
        if not self.has(_INDEX):
            return self.tensors(_WEIGHTS)
        shards = self.options(_INDEX).section("weight_map")
        return self.tensors(*sorted({shards.text(name) for name in shards.values}))

    def tensors(self, *files: str) -> LazyWeights:
        """Returns what the files hold, as float32."""
        if self._is_on_hub:
            self._folder = self._download(*files)
        tensors = {}
        for file in files:
            path = self._folder / file
            if not path.exists():
                raise self._lacks(file)
            with _opened(path) as content:
                for name in content.keys():  # noqa: SIM118 - it is no dictionary
                    shape = tuple(content.get_slice(name).get_shape())
                    tensors[name] = LazyArray(shape, functools.partial(_read, path, name))
        return tensors

    def _lacks(self, file: str) -> DataError:
        problem = f"{self.name} has no {file}."
        if file == _WEIGHTS:
            problem += (
                " Weights in a pickle, such as pytorch_model.bin, are not read, because a pickle "
                "can run code. Name a revision that has safetensors, as NAME@REVISION, or a folder "
                "that `save_pretrained` of transformers has written."
            )
        return DownloadError(problem) if self._is_on_hub else DataError(problem)

    def _download(self, *files: str) -> Path:
        """Takes the hub's cache where there is no network."""
        import huggingface_hub  # It is slow to import.

        repository, _, revision = self.name.partition("@")
        try:
            folder = huggingface_hub.snapshot_download(
                repository, revision=revision or None, allow_patterns=list(files)
            )
        except Exception as error:  # The hub's client and its HTTP library share no error class.
            reason = " ".join(str(error).split()).rstrip(".")
            raise DownloadError(
                f"{self.name} is no folder, and cannot be downloaded from huggingface.co: {reason}."
            ) from error
        return Path(folder)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import ml_dtypes  # noqa: F401 - it teaches NumPy bfloat16
    import safetensors

    try:
        with safetensors.safe_open(path, "numpy") as content:
            yield content
    except (safetensors.SafetensorError, OSError) as error:
        raise DataError(f"Cannot read the weights in {path}: {error}. Fetch it again.") from error


def _read(path: Path, name: str) -> Array:
    """Opens the file anew, because what has been read of an open one stays in memory."""
    with _opened(path) as content:
        tensor = content.get_tensor(name)
    if np.issubdtype(tensor.dtype, np.integer):
        raise DataError(f"{name} in {path} is quantised. Take the model's original weights.")
    return np.asarray(tensor, np.float32)
