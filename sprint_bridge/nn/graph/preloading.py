"""`preload_from_files`, and the frozen layers that depend on it. Needs no TensorFlow."""

from collections.abc import Collection, Iterable

import numpy as np

from sprint_bridge.nn.config.checkpoints import LoadSettings, Preload
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.graph import Graph
from sprint_bridge.nn.graph.returnn_weights import our_name
from sprint_bridge.nn.graph.weights import (
    Shapes,
    lazily_in_our_layout,
    open_checkpoint,
    require_all,
    take_fitting,
)
from sprint_bridge.nn.io.lazy import LazyWeights
from sprint_bridge.nn.io.model_files import named_checkpoint
from sprint_bridge.util.errors import ConfigError, DataError, some_of
from sprint_bridge.util.log import log

_OPTION = "preload_from_files"


def preloaded(preload: Preload, graph: Graph, shapes: Shapes) -> LazyWeights:
    """Returns what one entry of `preload_from_files` supplies of the weights in `shapes`."""
    path = named_checkpoint(preload.file, _OPTION)
    source = f"{path} (`{_OPTION}`)"
    if not any(preload.prefix in name for name in shapes):
        raise ConfigError(
            f"The `prefix` {preload.prefix!r} of {source} matches no weight of the network, which "
            f"has {some_of(shapes)}. Correct it."
        )
    stored = _stored(preload, graph)
    if idle := _idle_names(preload, graph, shapes, stored):
        raise ConfigError(
            f"No weight has the name {some_of(idle)}, which the options of {source} give. Correct "
            "or remove it."
        )
    names_there = _names_in_file(preload, graph, shapes)
    wanted = {name: shapes[name] for name in names_there}
    found = {name: stored[there] for name, there in names_there.items() if there in stored}
    required = {n: s for n, s in wanted.items() if n in found or not preload.ignore_missing}
    require_all(found, required, f"{path} (`{_OPTION}`, without `ignore_missing`)")
    if unused := stored.keys() - {names_there[name] for name in found}:
        log.info("Not used of %s: %s.", source, some_of(sorted(unused), len(unused)))
    return take_fitting(found, wanted, source)


def check_scoring_preloads(loading: LoadSettings, computation: Computation) -> None:
    """Refuses to train with other weights than those that scoring will load in their place."""
    graph = computation.graph
    layers = _layers_below_losses(graph)
    nodes = [node for node in computation.nodes if node.name in layers]
    names = [name for node in nodes for name in node.parameters()]
    initialised = set(names if loading.load or loading.import_for_first_epoch else ())
    for preload in loading.preloads:
        if preload.for_training:
            initialised.update(_names_in_file(preload, graph, names))
    for preload in loading.preloads:
        covered = [] if preload.for_training else _covered(preload, graph, names)
        if trained := [name for name in covered if computation.parameters[name].is_trained]:
            raise _scoring_only(preload, f"it would replace the trained {some_of(trained)}")
        if frozen := [name for name in covered if name not in initialised]:
            raise _scoring_only(preload, f"training would leave {some_of(frozen)} random")


def refuse_overwriting(
    preload: Preload, graph: Graph, supplied: LazyWeights, trained: LazyWeights
) -> None:
    """Refuses a preload that replaces weights with which the config's own model was trained."""
    prefixes = tuple(f"{layer}/" for layer in _layers_below_losses(graph))
    shared = [name for name in supplied if name in trained and name.startswith(prefixes)]
    if other := [n for n in shared if not np.array_equal(supplied[n].read(), trained[n].read())]:
        raise _scoring_only(
            preload, f"it would replace {some_of(other)}, with which `model` was trained"
        )


def check_frozen_layers(
    loading: LoadSettings, computation: Computation, supplied: Collection[str]
) -> None:
    """Reports the frozen layers that keep random weights, as `supplied` lacks those."""
    layers = _layers_below_losses(computation.graph)
    random = [
        node.owner
        for node in computation.nodes
        if node.name in layers and not node.trainable
        for name, parameter in node.parameters().items()
        if parameter.initializer.is_arbitrary
        if name not in supplied and not computation.parameters[name].is_trained
    ]
    if not random:
        return
    problem = (
        f"Nothing loads the weights of {some_of(random)}, which are frozen (`trainable`) and would "
        f"stay random. Load them by `{_OPTION}` with `init_for_train` at the start of training, or "
        "if that is meant, give their initialisers a seed, as in `glorot_uniform(seed=1)`."
    )
    if loading.load or loading.import_for_first_epoch or loading.preloads:
        raise ConfigError(problem)
    log.warning("%s", problem)


def _scoring_only(preload: Preload, consequence: str) -> ConfigError:
    return ConfigError(
        f"{preload.file} in `{_OPTION}` lacks `init_for_train`, so only scoring loads it: "
        f'{consequence}. Add `"init_for_train": True` to start training from it, or move it to '
        "a config without `model` to score with it."
    )


def _layers_below_losses(graph: Graph) -> set[str]:
    """Others, such as a second model that is only added to the output, do not affect training."""
    with_loss = [name for name, layer in graph.layers.items() if layer.get("loss")]
    return set(graph.order(with_loss, training=True))


def _stored(preload: Preload, graph: Graph) -> LazyWeights:
    checkpoint = open_checkpoint(named_checkpoint(preload.file, _OPTION), False, lazily=True)
    return lazily_in_our_layout(checkpoint, graph, preload.prefix)


def _covered(preload: Preload, graph: Graph, names: Iterable[str]) -> list[str]:
    """Returns those of `names` that it supplies. Only with `ignore_missing` must the file tell."""
    names_there = _names_in_file(preload, graph, names)
    if not (names_there and preload.ignore_missing):
        return list(names_there)
    try:
        stored = _stored(preload, graph)
    except DataError:  # It need not exist before scoring.
        return []
    return [name for name, there in names_there.items() if there in stored]


def _names_in_file(preload: Preload, graph: Graph, names: Iterable[str]) -> dict[str, str]:
    """Maps those of `names` that the preload is for to their names in its checkpoint."""
    renamed, ignored, prefixes = _selection(preload, graph)
    found = {}
    for name in names:
        there = name.replace(preload.prefix, "")
        is_ignored = {name, there} & ignored or any(n.startswith(prefixes) for n in (name, there))
        if preload.prefix in name and not is_ignored:
            found[name] = renamed.get(name, renamed.get(there, there))
    return found


def _idle_names(preload: Preload, graph: Graph, shapes: Shapes, stored: LazyWeights) -> list[str]:
    """Returns the names in the preload's options that match no weight."""
    renamed, ignored, prefixes = _selection(preload, graph)
    known = [*shapes, *(name.replace(preload.prefix, "") for name in shapes), *stored]
    idle = sorted((renamed.keys() | ignored).difference(known, ["global_step"]))
    idle += [prefix for prefix in prefixes if not any(name.startswith(prefix) for name in known)]
    # Layers that do not run, as losses in scoring, have no weights here that could be compared.
    resting = graph.layers.keys() - {name.rpartition("/")[0] for name in shapes}
    return [name for name in idle if name.rpartition("/")[0] not in resting]


def _selection(preload: Preload, graph: Graph) -> tuple[dict[str, str], set[str], tuple[str, ...]]:
    """Returns what it renames, ignores, and ignores by prefix, with our names for RETURNN's."""
    layers = graph.layers
    return (
        {our_name(new, layers): our_name(old, layers) for new, old in preload.renamed.items()},
        {our_name(name, layers) for name in preload.ignored_names},
        tuple(prefix.replace("/rec/", "/") for prefix in preload.ignored_prefixes),
    )
