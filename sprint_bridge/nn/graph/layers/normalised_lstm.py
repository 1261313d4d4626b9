"""The LSTM with layer norms, which is the unit `layernormvariantslstm` of `rec`."""

from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from sprint_bridge.nn.graph.initializers import GLOROT, Initializer, parse_initializer
from sprint_bridge.nn.graph.shape import LayerError, Shape
from sprint_bridge.nn.graph.spec import (
    DropoutRate,
    Epsilon,
    LayerOptions,
    LayerSpec,
    Parameter,
    option,
)

UNIT = "layernormvariantslstm"
GATE_NORMS = ("i_gate", "j_gate", "f_gate", "o_gate")


@dataclass(frozen=True)
class NormalisedLstm(LayerSpec):
    """An LSTM with the gate blocks i, g, f, o, and RETURNN's names for its parameters.

    `norms` names the places that have a layer norm, with `rec/gamma_NAME` and `rec/beta_NAME`:

    - `input_below` and `state_below` (no beta): the products of the input and of the state
    - `lstm_in`: their sum
    - `GATE_NORMS`: each gate's part of that sum
    - `new_c`: the cell, which the output sees before or after it by `output_sees_cell_norm`
    - `new_h`: the output
    """

    mixes_frames = True

    n_out: int
    reverse: bool
    norms: tuple[str, ...]
    joins_weights: bool  # into `rec/W_ff_re` [D + H, 4H], instead of `rec/W_ff` and `rec/W_re`
    weights_init: Initializer
    forget_bias: float  # It only initialises, as do `gain` and `shift`.
    gain: float = option("norm_gain", 1.0)
    shift: float = option("norm_shift", 0.0)
    output_sees_cell_norm: bool = option("cell_norm_in_output", True)
    epsilon: Epsilon = option("variance_epsilon", 1e-12)
    candidate_dropout: DropoutRate = option("dropout", 0.0)  # Both have one mask for each row.
    state_dropout: DropoutRate = option("dropout_h", 0.0)

    @classmethod
    def of(cls, options: LayerOptions, reverse: bool) -> Self:
        unit = LayerOptions(options.section("unit_opts").values, options.context)
        gate_norms = {
            "global_norm": ("input_below", "state_below"),
            "global_norm_joined": ("lstm_in",),
            "per_gate_norm": GATE_NORMS,
        }
        chosen = [key for key in gate_norms if unit.flag(key, key == "global_norm")]
        joins_weights = unit.flag("with_concat")
        if len(chosen) > 1 or (joins_weights and chosen == ["global_norm"]):
            other = chosen[1] if len(chosen) > 1 else "with_concat"
            raise LayerError(f"`{chosen[0]}` and `{other}` in `unit_opts` exclude each other.")
        norms = [name for key in chosen for name in gate_norms[key]]
        norms += ["new_c"] if unit.flag("cell_norm", True) else []
        norms += ["new_h"] if unit.flag("hidden_norm") else []
        spec = unit.fill(
            cls,
            n_out=options.size("n_out"),
            reverse=reverse,
            norms=tuple(norms),
            joins_weights=joins_weights,
            weights_init=options.initializer("forward_weights_init", GLOROT),
            forget_bias=max(unit.number("forget_bias", 0.0), 0.0),
        )
        unit.refuse_unread(harmless=("dropout_seed",))
        return spec

    @property
    def bias_name(self) -> str | None:
        """Where the gates have a norm, its beta takes the place of a bias."""
        if set(self.norms) - {"new_c", "new_h"}:
            return None
        return "rec/bias_ff_re" if self.joins_weights else "rec/bias_ff"

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        units = self.n_out
        gates = 4 * self.n_out
        rows = {"ff_re": x.dim + units} if self.joins_weights else {"ff": x.dim, "re": units}
        found = {f"rec/W_{k}": Parameter((n, gates), self.weights_init) for k, n in rows.items()}
        if self.bias_name:
            bias = np.repeat([0, 0, self.forget_bias, 0], units).tolist()
            found[self.bias_name] = Parameter((gates,), parse_initializer(bias))
        for name in self.norms:
            shape = (gates if name in ("input_below", "state_below", "lstm_in") else units,)
            # As in RETURNN, the forget bias shifts all of a norm that holds the forget gate.
            shift = self.forget_bias if name in ("input_below", "lstm_in", "f_gate") else 0.0
            found[f"rec/gamma_{name}"] = Parameter(shape, parse_initializer(self.gain))
            if name != "state_below":
                found[f"rec/beta_{name}"] = Parameter(shape, parse_initializer(self.shift + shift))
        return found

    def output(self, x: Shape) -> Shape:
        return x.with_dim(self.n_out)
