"""The losses that a layer can have, and their options."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sprint_bridge.nn.graph.initializers import parse_initializer
from sprint_bridge.nn.graph.rewriting import target_layer
from sprint_bridge.nn.graph.shape import LayerError, Shape
from sprint_bridge.nn.graph.spec import LayerOptions, Parameter

RUNNING_PRIOR = "running_prior"
_WITH_TARGET = ("ce", "mse", "ctc")
# Each loss's options with their defaults, whose types are the options' too.
_DEFAULTS: dict[str, dict[str, float | bool | str]] = {
    "ce": {"focal_loss_factor": 0.0, "label_smoothing": 0.0},
    "mse": {},
    "as_is": {},
    "ctc": {},
    "fast_bw": {"am_scale": 1.0, "tdp_scale": 1.0, "prior_scale": 0.0, "prior_rate": 0.01},
    "via_layer": {"align_layer": "", "loss_wrt_to_act_in": False},
    "sprint": {"prior_scale": 0.0, "ce_smoothing": 0.0, "error_scale": 1.0}
    | dict.fromkeys(("alignment", "state_tying", "allophones"), ""),
}
_RANGES = {"label_smoothing": (0, 0.999), "ce_smoothing": (0, 1), "error_scale": (0,)}
# CTC's error is that of the best path, whatever the first two say. The engine reads `sprint_opts`.
_HARMLESS = {
    "ctc": ("beam_width", "use_native"),
    **dict.fromkeys(("fast_bw", "sprint"), ("sprint_opts",)),
}


@dataclass(frozen=True)
class Loss:
    """A layer's `loss`, with every one of its `loss_opts`."""

    kind: str
    target: str | None
    scale: float
    normalised: bool
    options: Mapping[str, Any]

    @classmethod
    def read(cls, layer: LayerOptions) -> "Loss":
        kind = layer.choice("loss", _DEFAULTS, "")
        given = LayerOptions(layer.section("loss_opts").values, layer.context)
        options: dict[str, Any] = {}
        for key, default in _DEFAULTS[kind].items():
            if isinstance(default, bool):
                options[key] = bool(given.get(key))
            elif isinstance(default, str):
                options[key] = given.text(key)
            else:
                options[key] = given.number(key, default, *_RANGES.get(key, ()))
        loss = cls(
            kind=kind,
            target=layer.text("target") if kind in _WITH_TARGET else None,
            scale=layer.number("loss_scale", 1.0) * given.number("scale", 1.0),
            normalised=given.flag("use_normalized_loss"),
            options=options,
        )
        if kind == "ctc":
            given.section("ctc_opts").refuse_unread(harmless=("ignore_longer_outputs_than_inputs",))
        try:
            given.refuse_unread(_HARMLESS.get(kind, ()))
        except LayerError as error:
            raise LayerError(f"with loss `{kind}`, {error}") from None
        return loss

    @property
    def target_layer(self) -> str | None:
        return target_layer({"target": self.target})

    def parameters(self, output: Shape) -> dict[str, Parameter]:
        if self.kind != "fast_bw":
            return {}
        uniform = parse_initializer(1 / output.dim)
        return {RUNNING_PRIOR: Parameter((output.dim,), uniform, is_trained=False)}
