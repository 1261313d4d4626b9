"""Our models as a label scorer of `librasr`. Only `register_label_scorer` imports this."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import librasr

from sprint_bridge.nn.config.options import split_model_options
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.rasr.plugin.chunked_costs import ChunkedCosts, Chunking
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError

# All that take a frame. One that is not listed would cost nothing.
_TRANSITIONS = (
    *("INITIAL_LABEL", "LABEL_TO_LABEL", "LABEL_LOOP"),
    *("INITIAL_BLANK", "LABEL_TO_BLANK", "BLANK_TO_LABEL", "BLANK_LOOP"),
    *("INITIAL_SILENCE", "LABEL_TO_SILENCE", "SILENCE_TO_LABEL", "SILENCE_LOOP"),
)


class LabelScorer(librasr.LabelScorer):  # type: ignore[misc]
    """RASR makes one from the config's `label-scorer`. A scoring context is the search's step."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        given = {f.name: _number(config, f.name.replace("_", "-")) for f in fields(Chunking)}
        chunking = Chunking(**{name: value for name, value in given.items() if value is not None})
        model = _model(config)
        classes = _number(config, "classes") or 0
        model.scorer.check_dimensions(0, classes, "lexicon or state tying")
        self._costs = ChunkedCosts(model, chunking)

    def allowed_transition_types(self) -> list[Any]:
        return [getattr(librasr.TransitionType, name) for name in _TRANSITIONS]

    def reset(self) -> None:
        self._costs.reset()

    def add_inputs(self, inputs: Array) -> None:
        self._costs.add(inputs)

    def signal_no_more_features(self) -> None:
        self._costs.end()

    def get_initial_scoring_context(self) -> int:
        return 0

    def extended_scoring_context(self, context: int, next_token: int, transition_type: Any) -> int:
        return context + 1

    def compute_scores_with_times(
        self, contexts: Sequence[int]
    ) -> list[tuple[list[float], int] | None]:
        """Each hypothesis asks, though all are at one step. Times count input frames."""
        answers: dict[int, tuple[list[float], int]] = {}
        for step in sorted(set(contexts)):
            if (costs := self._costs.at(step)) is not None:
                answers[step] = costs.tolist(), (step + 1) * self._costs.frames_per_step - 1
        return list(map(answers.get, contexts))


def _model(config: Any) -> AcousticModel:
    name, options = split_model_options(config.resolve(config["pymod-config"] or ""))
    if not name:
        raise ConfigError(
            f"The label scorer has no model. Set `{config.get_selection()}.pymod-config`, such as "
            "to `load:system` or `configfile:am.config`."
        )
    model = AcousticModel(name, options=options)
    if model.settings.scorer_class:
        raise ConfigError(
            "The label scorer does not run the config's `SprintInterfacePythonFeatureScorer`. "
            "Change the features before you pass them to librasr, and take that class out."
        )
    return model


def _number(config: Any, key: str) -> int | None:
    if (text := config[key]) is None:
        return None
    try:
        return int(config.resolve(text))
    except ValueError:
        where = f"{config.get_selection()}.{key}"
        raise ConfigError(f"`{where}` is {text!r}, but must be a whole number.") from None
