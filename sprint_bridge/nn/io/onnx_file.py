"""An ONNX file, with the files beside it that hold its external data."""

import math
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sprint_bridge.util.errors import ConfigError, DataError
from sprint_bridge.util.extras import require_extra
from sprint_bridge.util.versions import Identity, VersionChangedError, identity


def is_onnx(name: str | os.PathLike[str]) -> bool:
    return Path(name).suffix.lower() == ".onnx"


def refuse_onnx(name: str | os.PathLike[str]) -> None:
    """Is for whatever needs a network's layers or weights."""
    if is_onnx(name):
        raise ConfigError(
            f"{name} is an ONNX model, which can be scored, but not trained, averaged or "
            "converted. Give a config or a checkpoint."
        )


@dataclass(frozen=True)
class OnnxFile:
    """A file whose external data is known to lie in its own folder."""

    path: Path  # without links
    data_files: frozenset[str]  # relative to its folder
    parameters: int
    identities: dict[str, Identity]  # of all its files, when it was read

    @classmethod
    def read(cls, name: Path) -> "OnnxFile":
        require_extra("onnx", "An ONNX model")
        import onnx

        path = name.resolve()
        identities = {path.name: identity(path)}
        content = path.read_bytes()
        try:
            model = onnx.load_model_from_string(content)
        except Exception as error:  # Its class depends on the build of protobuf.
            raise DataError(f"{name} is damaged or no ONNX file: {error}.") from error
        tensors = list(_tensors(model))
        files = {e.value for t in tensors for e in t.external_data if e.key == "location"}
        for file in sorted(files):
            is_plain = not os.path.isabs(file) and ".." not in Path(file).parts and "\0" not in file
            if not is_plain or not (path.parent / file).resolve().is_relative_to(path.parent):
                raise DataError(
                    f"{name} takes weights from {file!r}, which leads outside its folder. Export "
                    "it again with its data beside it."
                )
            if not (path.parent / file).is_file():
                raise DataError(f"{name} takes weights from {file!r}. Copy that to {path.parent}.")
        identities |= {file: identity(path.parent / file) for file in files}
        parameters = sum(math.prod(tensor.dims) for tensor in model.graph.initializer)
        return cls(path, frozenset(files), parameters, identities)

    def external_data(self) -> dict[str, bytes]:
        """Raises if any of its files has changed since it was read."""
        folder = self.path.parent
        if any(identity(folder / name) != known for name, known in self.identities.items()):
            raise VersionChangedError(self.path)
        return {name: (folder / name).read_bytes() for name in self.data_files}

    def copy(self, target: Path) -> None:
        """`target` needs a folder of its own, as the data files keep their names."""
        if Path(target.name) in map(Path, self.data_files):
            raise DataError(f"The data of {self.path} must have another name than {target.name}.")
        for source, name in {
            self.path.name: target.name,
            **{f: f for f in self.data_files},
        }.items():
            (target.parent / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.path.parent / source, target.parent / name)


def _tensors(message: Any) -> Iterator[Any]:
    """Looks everywhere, as attributes, subgraphs and functions hold tensors too."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(child)
