"""Keeps a trained network from getting other features or labels than its own."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from sprint_bridge.nn.config.network import NetworkSettings, Preprocessing
from sprint_bridge.nn.frontends.front_end import front_end_from
from sprint_bridge.nn.graph.graph import Graph
from sprint_bridge.util.errors import ConfigError


def require_own_inputs(
    trained: Graph, settings: NetworkSettings, vocabularies: Mapping[str, list[str]], source: object
) -> None:
    """Refuses settings that contradict the graph that the checkpoint `source` stores."""
    if differences := "; ".join(_differences(trained, settings, vocabularies)):
        raise ConfigError(
            f"{source} was trained with {differences}. Restore that, or start a new model from "
            "its weights by `import_model_train_epoch1`."
        )


def _differences(
    trained: Graph, settings: NetworkSettings, vocabularies: Mapping[str, list[str]]
) -> Iterator[str]:
    # Without a network of its own, a config leaves all that it does not set to the checkpoint.
    is_whole = settings.is_given and not settings.from_checkpoint
    for key in ("input_stddev", "window", "context_window"):
        then = getattr(trained.preprocessing, key)
        now = getattr(settings.preprocessing, key)
        if then != now and (is_whole or now != getattr(Preprocessing, key)):
            yield f"`{key}` {then}, not {now}"
    # One that is added may well serve to give other data the form that training saw.
    if trained.preprocessing.needs_transform and not settings.preprocessing.needs_transform:
        yield "a `segment_transform`, which only its config holds (`configfile`, --config)"
    front_end = front_end_from(settings.front_end) if settings.front_end else None
    if trained.front_end and front_end and trained.front_end != front_end:
        yield f"`front_end` {trained.front_end.describe()}, not {front_end.describe()}"
    if settings.blank is not None and (target := trained.streams.get(trained.target_of("output"))):
        blank = trained.blank_of("output", target.dim + 1)
        if blank not in (None, settings.blank):
            yield f"`blank` {blank}, not {settings.blank}"
    yield from _first_difference("`labels`", trained.labels, settings.labels)
    for key, symbols in trained.vocabularies.items():
        yield from _first_difference("`target_vocab`", symbols, vocabularies.get(key, ()))


def _first_difference(option: str, then: Sequence[str], now: Sequence[str]) -> Iterator[str]:
    for index, (old, new) in enumerate(zip_longest(then, now) if then and now else ()):
        if old != new:
            yield f"{old!r} as class {index} of {option}, not {new!r}"
            return
