"""Reads RETURNN's dataset dictionaries. Each key is honoured, refused or harmless."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sprint_bridge.nn.config.data import Order
from sprint_bridge.nn.config.datasets import (
    ORDER_KEYS,
    CacheSource,
    ChildCommand,
    ChildSource,
    DatasetSpec,
    HdfSource,
    JoinedSource,
    Source,
    is_cache,
)
from sprint_bridge.nn.config.options import Options, Text
from sprint_bridge.nn.config.python_config import user_code
from sprint_bridge.util.errors import ConfigError, did_you_mean
from sprint_bridge.util.text import file_name

_HARMLESS = ("name", "use_cache_manager", "cache_byte_size", "estimated_num_seqs")
# These hold for every dataset here, so a dataset may only repeat the top level's value.
_TOP_LEVEL = {
    **dict.fromkeys(("window", "context_window"), 1),
    **dict.fromkeys(("chunking", "min_chunk_size", "chunking_variance"), 0),
    "shuffle_frames_of_nseqs": 0,
}
_USE_TARGET_VOCAB = "Train on the target `orth` with `target_vocab`."
_REFUSED = {
    **dict.fromkeys(_TOP_LEVEL, "Set it at the top level of the config."),
    **dict.fromkeys(("bpe", "orth_vocab", "str_add_final_zero"), _USE_TARGET_VOCAB),
    "target_maps": "Give `target_vocab` a dictionary from target to file.",
    "orth_post_process": "Change `segment.texts` in a `segment_transform`.",
    "unique_seq_tags": "Write the files without repeated tags.",
    "seq_order_seq_lens_file": "Segments are ordered by their own lengths; remove it.",
}


def dataset_options(value: Any, name: str, config: Options) -> Options:
    """Returns the dictionary form of any way to give a dataset."""
    if callable(value):
        with user_code(f"The function in `{name}`"):
            value = value()
    if isinstance(value, str) and value.startswith("sprint:"):
        value = {
            "class": "ExternSprintDataset",
            "sprintTrainerExecPath": config.get("sprint_trainer_exec_path"),
            "sprintConfigStr": value.removeprefix("sprint:"),
        }
    elif not isinstance(value, Mapping):
        if isinstance(value, str) and not os.path.exists(value):
            value = Text(value)
        files = [file_name(str(file)) for file in Options({name: value}, config.origin).items(name)]
        value = {"class": "HDFDataset", "files": files}
        if len(files) == 1 and is_cache(files[0]):
            value = {"class": "RasrCacheDataset", "features": files[0]}
    repeated = [k for k, default in _TOP_LEVEL.items() if value.get(k) == config.get(k, default)]
    is_chunked = config.has("chunking") and (name == "train" or config.flag("chunk_eval"))
    if value.get("chunking") in (0, "0") and not is_chunked:
        repeated.append("chunking")
    return Options({k: v for k, v in value.items() if k not in repeated}, f"the dataset `{name}`")


def read_order(options: Options, default: Order, config: Options) -> Order:
    """Returns `default` with the changes that a dataset's own keys make."""
    order = replace(
        default, seed_offset=options.integer("random_seed_offset", default.seed_offset, 0)
    )
    if control := _control_dataset(options, config):
        # As in RETURNN, it inherits nothing but the offset, not even `batching`.
        return read_order(control, Order(seed_offset=order.seed_offset), config)
    if options.has("seq_ordering"):
        named = Order.parse(options.text("seq_ordering"), order.partitions)
        order = replace(named, seed_offset=order.seed_offset)
    if options.has("fixed_random_seed"):
        order = replace(order, fixed_seed=options.integer("fixed_random_seed", 0, 0))
    return replace(
        order,
        partitions=_partitions(options) or order.partitions,
        repeats=options.integer("repeat_epoch", 0, 0) or default.repeats,
    )


def read_dataset(options: Options, config: Options) -> DatasetSpec:
    kind = options.text("class")
    if kind not in _READERS:
        raise options.not_among("class", kind, _READERS)
    source = _READERS[kind](options, config)
    spec = DatasetSpec(source, _segment_list(options, "seq_list_filter_file"))
    if control := _control_dataset(options, config):
        spec = replace(read_dataset(control, config), source=source)
    elif _partitions(options) > 1:
        spec = spec.parted_by(read_order(options, Order("sorted"), config))
    for key, advice in _REFUSED.items():
        if options.get(key) or (key == "chunking" and options.has(key)):
            raise options.unsupported(key, f" {advice}")
    options.refuse_unread(_HARMLESS + ORDER_KEYS)
    return spec


def _partitions(options: Options) -> int:
    """Returns a dataset's own `partition_epoch`, or zero."""
    older = options.integer("partitionEpoch", 0, 0)
    return options.integer("partition_epoch", 0, 0) or older


def _segment_list(options: Options, key: str) -> str:
    if (path := options.text(key)).endswith((".pkl", ".pkl.gz")):
        raise options.wrong(key, "a text file with one name a line; nothing is unpickled")
    return path


def _stddev(options: Options) -> float | None:
    return options.number("input_stddev", 0.0, 1e-30) or None


def _hdf(options: Options, _: Options) -> HdfSource:
    files = tuple(file_name(str(file)) for file in options.items("files"))
    return HdfSource(files, _stddev(options) or 1.0)


def _next_gen_hdf(options: Options, config: Options) -> Source:
    if not options.text("input_stream_name"):
        raise options.wrong("input_stream_name", "the name of the stream that holds the features")
    return replace(_hdf(options, config), input_stream=options.text("input_stream_name"))


def _rasr_cache(options: Options, _: Options) -> Source:
    keys = ("features", "alignment", "state_tying", "allophones", "corpus")
    return CacheSource(input_stddev=_stddev(options), **{key: options.text(key) for key in keys})


def _sprint_cache(options: Options, _: Options) -> Source:
    streams = options.section("data")
    features = CacheSource(streams.section("data").text("filename"), input_stddev=_stddev(options))
    members: dict[str, Source] = {"data": features}
    data_map = {"data": ("data", "data")}
    for key in streams.values:
        stream = streams.section(key)
        labeling = stream.section("allophone_labeling")
        path = stream.text("filename")
        if not path:
            raise stream.wrong("filename", "a cache or a bundle")
        default = "align" if key == "classes" or labeling.values else "feat"
        kinds = ("feat",) if key == "data" else ("feat", "align")
        if stream.choice("data_type", kinds, default) == "align":
            tying = labeling.text("state_tying_file")
            allophones = labeling.text("allophone_file")
            if labeling.has("phoneme_file") and not tying:
                raise labeling.wrong(
                    "state_tying_file", "given; `phoneme_file` does not replace it"
                )
            aligned = replace(features, alignment=path, state_tying=tying, allophones=allophones)
            member = "data" if key == "classes" else key
            members[member] = aligned
            data_map[key] = (member, "classes")
        elif key != "data":
            members[key] = CacheSource(path)
            data_map[key] = (key, "data")
        labeling.refuse_unread(harmless=("silence_phone", "phoneme_file", "verbose_out"))
        stream.refuse_unread()
    return JoinedSource(members, data_map, "data") if len(members) > 1 else members["data"]


def _extern_sprint(options: Options, _: Options) -> Source:
    # RETURNN only compares the alignment's length with it. We compare with the network's output.
    options.integer("reduce_target_factor", 1, 1)
    options.flag("suppress_load_seqs_print")
    return ChildSource(ChildCommand.read(options, "sprintTrainerExecPath"), _stddev(options))


def _meta(options: Options, config: Options) -> Source:
    data_map = {}
    for key, pair in options.section("data_map").values.items():
        if not isinstance(pair, list | tuple) or [type(part) for part in pair] != [str, str]:
            raise options.wrong("data_map", "a dictionary from stream to (dataset, its stream)")
        data_map[key] = (pair[0], pair[1])
    if "data" not in data_map:
        raise options.wrong("data_map", "a dictionary with the key `data`, for the features")
    leader = options.text("seq_order_control_dataset", data_map["data"][0])
    names = dict.fromkeys([leader, *(name for name, _ in data_map.values())])
    given = {name: _member(options, name, config) for name in names}
    members = {name: read_dataset(member, config).source for name, member in given.items()}
    ordering = given[leader] if options.has("seq_order_control_dataset") else options
    # Without a control dataset or a number of its own, it goes by the top level's.
    deciding = config if ordering is options and not _partitions(options) else ordering
    for other in (options, *given.values()):
        if _partitions(other) > 1 and _partitions(other) != _partitions(deciding):
            raise ConfigError(
                f"`partition_epoch` in {other.origin} has no effect, as {ordering.origin} chooses "
                "the segments. Move it there, or change `seq_order_control_dataset`."
            )
    idle_keys = tuple(
        f"`{key}` in {other.origin}"
        for other in (options, *given.values())
        for key in ("seq_ordering", "repeat_epoch", "seq_list_filter_file")
        if other.values.get(key) not in (None, 1, "default", ordering.values.get(key))
    )
    # They repeat what the files tell.
    for key in ("data_dims", "data_dtypes", "seq_lens_file"):
        options.get(key)
    list_path = _segment_list(options, "seq_list_file")
    return JoinedSource(members, data_map, leader, list_path, idle_keys)


def _member(options: Options, name: str, config: Options) -> Options:
    datasets = options.section("datasets")
    if not datasets.has(name):
        raise ConfigError(
            f"`data_map` or `seq_order_control_dataset` in {options.origin} names {name!r}, which "
            f"`datasets` lacks.{did_you_mean(name, map(str, datasets.values))}"
        )
    return dataset_options(datasets.get(name), name, config)


def _control_dataset(options: Options, config: Options) -> Options | None:
    is_meta = options.values.get("class") == "MetaDataset"
    name = is_meta and options.text("seq_order_control_dataset")
    return _member(options, name, config) if name else None


_READERS: dict[str, Callable[[Options, Options], Source]] = {
    "HDFDataset": _hdf,
    "NextGenHDFDataset": _next_gen_hdf,
    "RasrCacheDataset": _rasr_cache,
    "SprintCacheDataset": _sprint_cache,
    "ExternSprintDataset": _extern_sprint,
    "MetaDataset": _meta,
}
