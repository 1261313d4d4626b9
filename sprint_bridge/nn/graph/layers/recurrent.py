"""The recurrent layer."""

import numpy as np

from sprint_bridge.nn.graph.initializers import GLOROT, ZEROS, Initializer
from sprint_bridge.nn.graph.layers import normalised_lstm
from sprint_bridge.nn.graph.shape import LayerError, Shape
from sprint_bridge.nn.graph.spec import (
    LayerOptions,
    LayerSpec,
    Parameter,
    Size,
    layer_class,
    option,
)
from sprint_bridge.util.arrays import Array

LSTM_WEIGHTS = ("kernel", "recurrent_kernel", "bias")
CELL_UNITS = ("standardlstm", "basiclstm")
NATIVE_UNITS = ("nativelstm2", "nativelstm", "lstmp", "lstm", "lstmblock", "lstmblockfused")


@layer_class("rec")
class Lstm(LayerSpec):
    """An LSTM with the gate blocks i, f, g, o, whichever of RETURNN's units it stands for.

    RETURNN adds `forget_bias` to the forget gate at run time; we keep it in the bias.
    """

    mixes_frames = True

    n_out: Size
    unit: str
    reverse: bool
    forget_bias: float
    weights_init: Initializer = option("forward_weights_init", GLOROT)
    recurrent_init: Initializer = option("recurrent_weights_init", GLOROT)
    bias_init: Initializer = ZEROS

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> LayerSpec:
        unit = options.choice("unit", (*NATIVE_UNITS, *CELL_UNITS, normalised_lstm.UNIT), "lstm")
        x.require_sequence()
        if options.get("direction", 1) not in (1, -1):
            raise options.wrong("direction", "1 or -1")
        reverse = options.get("direction") == -1
        if unit == normalised_lstm.UNIT:
            return normalised_lstm.NormalisedLstm.of(options, reverse)
        unit_options = options.section("unit_opts")
        for key, value in unit_options.values.items():
            if key != "forget_bias" and value:
                raise LayerError(f"`{key}` in `unit_opts` is not supported.")
        forget_bias = unit_options.number("forget_bias", float(unit in CELL_UNITS))
        return options.fill(cls, unit=unit, reverse=reverse, forget_bias=forget_bias)

    @property
    def forget_offset(self) -> Array:
        """What `forget_bias` adds to the bias, [4H]."""
        return np.repeat(np.array([0, self.forget_bias, 0, 0], np.float32), self.n_out)

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        gates = 4 * self.n_out
        return {
            "kernel": Parameter((x.dim, gates), self.weights_init),
            "recurrent_kernel": Parameter((self.n_out, gates), self.recurrent_init),
            "bias": Parameter((gates,), self.bias_init, origin=self.forget_offset),
        }

    def output(self, x: Shape) -> Shape:
        return x.with_dim(self.n_out)
