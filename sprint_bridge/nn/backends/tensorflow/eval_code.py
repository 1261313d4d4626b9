"""Runs a user's code for an `eval` layer, with random numbers that follow from the step's seed."""

import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.value import pad_axis, safe_log
from sprint_bridge.nn.config.python_config import user_code
from sprint_bridge.nn.graph.eval_code import EvalCode, StandIns

BARE_FUNCTIONS = {"safe_log": safe_log, "safe_exp": tf.exp}
_STATELESS = {
    tf.random.uniform: tf.random.stateless_uniform,
    tf.random.normal: tf.random.stateless_normal,
    tf.random.truncated_normal: tf.random.stateless_truncated_normal,
    tf.random.categorical: tf.random.stateless_categorical,
    tf.random.shuffle: tf.random.experimental.stateless_shuffle,
    tf.nn.dropout: tf.nn.experimental.stateless_dropout,
}


def run_eval_code(
    code: EvalCode,
    sources: Sequence[Tensor],
    time_axis: int | None,
    seed: Tensor | None = None,
    step: Tensor | None = None,
) -> Tensor:
    """Runs it as in training if there is a `seed`. `step` is RETURNN's `global_train_step`."""

    def source(index: int, as_data: bool = False, **_: Any) -> Any:
        tensor = sources[index]
        data = SimpleNamespace(
            placeholder=tensor,
            dim=tensor.shape[-1],
            is_batch_major=True,
            batch_dim_axis=0,
            time_dim_axis=time_axis,
            feature_dim_axis=len(tensor.shape) - 1,
        )
        return data if as_data else tensor

    network = {"cond_on_train": lambda fn_train, fn_eval: (fn_eval if seed is None else fn_train)()}
    if step is not None:
        network["global_train_step"] = step

    def run_on(version: Any) -> Tensor:
        replaced = {} if seed is None else _SeededDraws(seed).replacements()
        v2 = _Module(tf, replaced)
        stand_ins = StandIns(
            tf=_Module(version, replaced),
            v1=v2.compat.v1,
            v2=v2,
            helpers=SimpleNamespace(where_bc=tf.where, dropout=partial(_dropout, v2)),
        )
        return tf.convert_to_tensor(code.run(source, network, stand_ins, BARE_FUNCTIONS))

    with user_code("The code in `eval`"):
        try:
            return run_on(tf)
        except AttributeError:
            # Code with names such as `tf.log` is for TensorFlow 1, whose `where` differs too.
            return run_on(tf.compat.v1)


def _dropout(
    library: Any,
    x: Tensor,
    keep_prob: Tensor,
    noise_shape: Any = None,
    apply_correction_factor: bool = True,
) -> Tensor:
    """Takes the arguments of RETURNN's function of that name."""
    dropped = library.nn.dropout(x, 1 - keep_prob, noise_shape)
    return dropped if apply_correction_factor else dropped * keep_prob


class _Module:
    """A module of TensorFlow in which, as in those below it, some functions are replaced."""

    def __init__(self, module: Any, replaced: Mapping[Any, Any]) -> None:
        self._module = module
        self._replaced = replaced

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._module, name)
        if inspect.ismodule(value):
            return _Module(value, self._replaced)
        return self._replaced.get(value, value) if inspect.isfunction(value) else value


class _SeededDraws:
    """Gives each random function a seed of its own, in each round of the loops around it."""

    def __init__(self, seed: Tensor) -> None:
        self._seed = seed
        self._draws = itertools.count()
        self._loops: list[list[Tensor]] = []  # the counters of each loop that is being traced

    def replacements(self) -> dict[Any, Any]:
        replaced: dict[Any, Any] = {random: partial(self._draw, random) for random in _STATELESS}
        for loop in (tf.while_loop, tf.compat.v1.while_loop):
            replaced[loop] = partial(self._loop, loop)
        return replaced | {tf.nn.top_k: _top_k}

    def _draw(self, random: Callable[..., Tensor], *args: Any, **keywords: Any) -> Tensor:
        if _loop_depth() > sum(map(bool, self._loops)):
            return random(*args, **keywords)  # Without a counter, each round would draw the same.
        seed = self._seed
        for number in (next(self._draws), *itertools.chain(*self._loops)):
            seed = tf.random.fold_in(seed, tf.cast(number, tf.int64))
        given = inspect.signature(random).bind(*args, **keywords).arguments
        given["seed"] = seed
        # The first is positional, as `shuffle` has another name for it.
        return _STATELESS[random](given.pop(next(iter(given))), **given)

    def _loop(self, loop: Any, cond: Any, body: Any, *args: Any, **keywords: Any) -> Any:
        def counted(*values: Any) -> Any:
            tensors = filter(tf.is_tensor, tf.nest.flatten(values))
            self._loops.append([t for t in tensors if t.dtype.is_integer and t.shape.rank == 0])
            result = body(*values)
            self._loops.pop()
            return result

        return loop(cond, counted, *args, **keywords)


def _loop_depth() -> int:
    """Counts the loops around the code that is being traced, also those of `map_fn` or `scan`."""
    graph = tf.compat.v1.get_default_graph()
    depth = 0
    while graph.building_function:
        depth += type(graph).__name__ == "WhileBodyFuncGraph"
        graph = graph.outer_graph
    return depth


def _top_k(input: Tensor, k: Tensor = 1, *args: Any, **keywords: Any) -> Any:
    """SpecAugment picks its masks' starts by this, and would fail on a batch with fewer frames
    than masks. The further starts lie behind the end."""
    missing = tf.maximum(k - tf.shape(input)[-1], 0)
    padded = pad_axis(input, len(input.shape) - 1, 0, missing, input.dtype.min)
    return tf.nn.top_k(padded, k, *args, **keywords)
