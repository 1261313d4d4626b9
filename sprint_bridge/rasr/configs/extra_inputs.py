"""`rasr-config --extra-input`: caches, such as of i-vectors, that RASR appends to the features."""

import io
from collections.abc import Mapping
from pathlib import Path

from sprint_bridge.nn.config.datasets import HdfSource, is_cache
from sprint_bridge.nn.data.stored import HdfDataset
from sprint_bridge.nn.io import flow_cache
from sprint_bridge.nn.io.archive import Archive, ArchiveWriter
from sprint_bridge.rasr.configs.rasr_sizes import ModelSizes
from sprint_bridge.rasr.configs.templates import Template
from sprint_bridge.util.errors import ConfigError, DataError, some_of


def append_inputs(
    template: Template, files: Mapping[str, Path], sizes: ModelSizes | None, output: Path
) -> int:
    """Makes the flows append `files`, by key, in their order. Returns the dimensions that adds."""
    if "FEATURES" not in template.variables or not template.feeds_plugin:
        raise ConfigError(
            f"With the mode {template.name}, the plugin gets no cached features that "
            "--extra-input could be appended to. Leave it out, or use the mode recognize."
        )
    if sizes and sizes.extra_inputs.keys() != files.keys():
        raise ConfigError(
            f"--extra-input gives {some_of(files)}, but besides the features the network reads "
            f"{some_of(sizes.extra_inputs) or 'nothing'}. Give one for each."
        )
    added = 0
    for number, (key, path) in enumerate(files.items(), 1):
        variable = f"EXTRA_INPUT_{number}"
        if is_cache(str(path)):
            template.values[variable] = path
            frames, width = _largest_shape(path)
        else:
            content, (frames, width) = _as_cache(path)
            template.add_file(variable, output.with_suffix(f".extra-{number}.cache"), content)
        if sizes and width != (expected := sizes.extra_inputs[key].width):
            raise ConfigError(
                f"{path} has vectors of dimension {width}, but the network's `{key}` has "
                f"{expected}. Check --extra-input."
            )
        template.append_cache(f"extra-{number}", variable, is_by_segment=frames == 1)
        added += width
    return added


def require_appended(sizes: ModelSizes, features: Path | None) -> int:
    """Without --extra-input the features must hold the inputs. Returns the dimensions of those."""
    added = sum(stream.width for stream in sizes.extra_inputs.values())
    if not added or (sizes.has_own_code and not sizes.settings.appended_inputs):
        return 0
    is_known = features and features.exists() and sizes.feature_dim
    if features and is_known and _largest_shape(features)[1] == sizes.feature_dim:
        key = min(sizes.extra_inputs)
        raise ConfigError(
            f"The network also reads `{key}`, which {features} does not hold. Give "
            f"--extra-input {key}=FILE."
        )
    return added


def _largest_shape(path: Path) -> tuple[int, int]:
    """Returns the frames and the dimension of a cache's largest entry."""
    archive = Archive(path)
    if not (names := flow_cache.segment_names(archive)):
        raise DataError(f"The cache {path} is empty.")
    frames, dim = flow_cache.read_features(archive, max(names, key=archive.size))[0].shape
    return frames, dim


def _as_cache(hdf: Path) -> tuple[bytes, tuple[int, int]]:
    """RASR cannot read HDF. Also returns the shape of the longest entry."""
    writer = ArchiveWriter(content := io.BytesIO())
    longest = (0, 0)
    for _, segment in HdfDataset(HdfSource((str(hdf),))).read():
        segment.check_not_missing("data")
        values = segment.features.reshape(segment.frames, -1)
        flow_cache.write_features(writer, segment.name or "", values)
        longest = max(longest, (segment.frames, values.shape[1]))
    writer.finish()
    return content.getvalue(), longest
