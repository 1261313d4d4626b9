"""Runs a computation's steps, one segment at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sprint_bridge.nn.backends.native.elementwise import FUNCTIONS, side_by_side, with_shape
from sprint_bridge.nn.backends.native.layers.combination import can_evaluate
from sprint_bridge.nn.backends.native.operation import ARITHMETIC, Call, Loader, Operation
from sprint_bridge.nn.backends.native.plan import WITH_EPILOGUE, last_reads, plan
from sprint_bridge.nn.data.preprocessing import pad_context
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.graph import FEATURES
from sprint_bridge.nn.graph.layers.combination import Eval
from sprint_bridge.nn.graph.shape import Content
from sprint_bridge.nn.graph.weights import WeightLoader
from sprint_bridge.nn.kernels.epilogue import ACTIVATIONS
from sprint_bridge.nn.kernels.library import contiguous, instruction_set
from sprint_bridge.nn.kernels.threads import ThreadPool, kept_threads
from sprint_bridge.util.arrays import TINY, Array

# Shorter segments take less time than starting a thread does.
_MIN_FRAMES_FOR_THREADS = 16


def obstacle(computation: Computation) -> str | None:
    """Says why this back end cannot run the computation, if it cannot."""
    for step in plan(computation):
        is_beyond = isinstance(step.spec, Eval) and not can_evaluate(step.spec, step.source_shapes)
        if is_beyond or type(step.spec) not in ARITHMETIC:
            return f"layer `{step.node.name}` (class `{step.node.kind}`) needs TensorFlow"
    return None


class NativeBackend:
    """The scorer's back end for the CPU. It keeps only the packed weights."""

    def __init__(
        self, computation: Computation, load_weights: WeightLoader, precision: str, threads: int
    ) -> None:
        self.computation = computation
        self._precision = precision
        self._threads = threads
        self._steps = steps = plan(computation, precision)
        self._spent = last_reads(steps)
        output = computation.output_shape(computation.graph.output)
        self._takes_logarithm = output.content is Content.PROBABILITIES
        if output.is_distribution and steps[-1].activation in ("softmax", "log_softmax"):
            steps.append(replace(steps.pop(), activation="identity"))  # The scorer normalises.
            self._takes_logarithm = False
        weights = load_weights(computation)
        self._operations = [
            ARITHMETIC[type(step.spec)](step.spec, Loader(step, weights, precision))
            for step in steps
        ]

    def __str__(self) -> str:
        kernels = f"native kernels ({instruction_set()})"
        return f"{kernels} with {self._threads} threads in {self._precision}"

    def run(self, batch: Sequence[Mapping[str, Array]]) -> list[Array]:
        # The scorer looks for values that are not finite in the result, where it can name a frame.
        with kept_threads(self._threads), np.errstate(all="ignore"):
            return [self._scores(self._output(inputs), inputs[FEATURES]) for inputs in batch]

    def _output(self, inputs: Mapping[str, Array]) -> Array:
        values = {
            f"data:{key}": with_shape(inputs[key], shape)
            for key, shape in self.computation.inputs.items()
        }
        features = pad_context(
            inputs[FEATURES], self.computation.graph.preprocessing.context_window
        )
        values[FEATURES] = values[f"data:{FEATURES}"] = features
        with ThreadPool(self._threads if len(features) >= _MIN_FRAMES_FOR_THREADS else 1) as pool:
            for step, operation, spent in zip(
                self._steps, self._operations, self._spent, strict=True
            ):
                values[step.name] = _run_step(operation, Call(step, values, len(features), pool))
                for name in spent:
                    del values[name]
        return values[self._steps[-1].name]

    def _scores(self, output: Array, features: Array) -> Array:
        """Returns [T', C] in an array that the scorer may change."""
        name = self.computation.graph.output
        time_axis = self._steps[-1].shape.time_axis
        output = output[None] if time_axis is None else np.moveaxis(output, time_axis - 1, 0)
        output = output[: self.computation.output_frames(name, len(features))]
        output = output.reshape(len(output), math.prod(output.shape[1:]))
        if self._takes_logarithm:
            output = np.log(np.maximum(output, TINY))
        # A kernel's result is new, but NumPy's may be a view of an input or of a weight.
        is_own = isinstance(self._steps[-1].spec, WITH_EPILOGUE)
        return contiguous(output) if is_own else np.array(output, np.float32, order="C")


def _run_step(operation: Operation, call: Call) -> Array:
    step = call.step
    x, *others = (call.values[name] for name in step.sources)
    if others and step.spec.joins_sources:
        x = side_by_side([x, *others], step.source_shapes, step.node.input_shape)
    result = operation(x, call)
    return result if step.activation in ACTIVATIONS else FUNCTIONS[step.activation](result)
