"""A published model's files, in a folder or on huggingface.co. No code in them runs."""

import functools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from sprint_bridge.nn.config.options import Options
from sprint_bridge.nn.io.lazy import LazyArray, LazyWeights
from sprint_bridge.nn.pretrained.torch_file import read_torch_file
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.extras import opt_out_of_telemetry
from sprint_bridge.util.limits import MAX_SMALL_TEXT_BYTES
from sprint_bridge.util.text import read_text

# In the order in which transformers looks for them. An index names the files of the shards.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_DESCRIPTIONS = (
    "config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer_config.json",
    "vocab.json",
    "added_tokens.json",
)


class DownloadError(DataError):
    """A model is no folder, and could not be fetched from the hub either."""


class PretrainedFiles:
    """A folder, or the hub's `OWNER/NAME` or `OWNER/NAME@REVISION`. The converters read it.

    The hub's weights are fetched last, so that an unsupported model costs no large download.
    """

    def __init__(self, name: str | os.PathLike[str]) -> None:
        self.name = os.fspath(name)
        self._is_on_hub = not os.path.isdir(name)
        self._folder = self._download_descriptions() if self._is_on_hub else Path(name)

    def has(self, file: str) -> bool:
        """Of a model on the hub, only the JSON files are there from the start."""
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
        if self.has("processor_config.json"):
            processor = self.options("processor_config.json")
            for key in filter(processor.has, ("feature_extractor", "audio_processor")):
                return processor.section(key)
        return self.options("preprocessor_config.json")

    def weights(self) -> LazyWeights:
        """Returns the model's tensors, as float32."""
        path = self._first_of(*_WEIGHTS)
        if path.suffix != ".json":
            return _tensors(path)
        index = self.options(path.name).section("weight_map")
        shards = sorted({index.text(name) for name in index.values})
        return {k: v for shard in shards for k, v in _tensors(self._first_of(shard)).items()}

    def adapter(self, language: str) -> LazyWeights:
        """Returns the tensors that MMS has for one language, as float32."""
        name = f"adapter.{language}"
        return _tensors(self._first_of(f"{name}.safetensors", f"{name}.bin"))

    def _first_of(self, *files: str) -> Path:
        for file in files:
            if self.has(file) or (self._is_on_hub and self._download(file)):
                return self._folder / file
        if self._is_on_hub:
            raise self._not_downloaded(f"neither it nor the cache gave {' or '.join(files)}")
        raise DataError(f"{self.name} has no {' or '.join(files)}.")

    def _download_descriptions(self) -> Path:
        """Takes the hub's cache where there is no network. Returns the folder of one commit."""
        opt_out_of_telemetry()
        import huggingface_hub  # It is slow to import.

        repository, _, revision = self.name.partition("@")
        try:
            folder = huggingface_hub.snapshot_download(
                repository,
                revision=revision or None,
                allow_patterns=list(_DESCRIPTIONS),
                tqdm_class=_NoBar,
            )
        except Exception as error:  # The hub's client and its HTTP library share no error class.
            raise self._not_downloaded(error) from error
        return Path(folder)

    def _download(self, file: str) -> bool:
        """Says whether the commit has that file. This shows a progress bar."""
        import huggingface_hub
        from huggingface_hub.errors import EntryNotFoundError

        repository = self.name.partition("@")[0]
        try:
            huggingface_hub.hf_hub_download(repository, file, revision=self._folder.name)
        except EntryNotFoundError:  # Also without a network, where the cache may have the next one.
            return False
        except Exception as error:
            raise self._not_downloaded(error) from error
        return True

    def _not_downloaded(self, reason: object) -> DownloadError:
        why = " ".join(str(reason).split()).rstrip(".")
        return DownloadError(
            f"{self.name} is no folder, and cannot be downloaded from huggingface.co: {why}."
        )


class _NoBar(tqdm):  # type: ignore[misc]
    """The hub's client would show a bar even for files that are in its cache."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})


def _tensors(path: Path) -> LazyWeights:
    stored = _read_safetensors(path) if path.suffix == ".safetensors" else read_torch_file(path)
    return {
        name: LazyArray(tensor.shape, functools.partial(_as_float, tensor, f"{name} in {path}"))
        for name, tensor in stored.items()
    }


def _as_float(tensor: LazyArray, title: str) -> Array:
    values = tensor.read()
    if np.issubdtype(values.dtype, np.integer):
        raise DataError(f"{title} is quantised. Take the model's original weights.")
    return np.asarray(values, np.float32)


def _read_safetensors(path: Path) -> LazyWeights:
    with _opened(path) as content:
        shapes = {name: content.get_slice(name).get_shape() for name in content.keys()}  # noqa: SIM118
    return {
        name: LazyArray(tuple(shape), functools.partial(_read, path, name))
        for name, shape in shapes.items()
    }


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
        return np.asarray(content.get_tensor(name))
