"""What follows from the specs alone: lengths, mistakes in a config, and `api.check`."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sprint_bridge import api
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.timing import LengthRule, Timing
from sprint_bridge.util.errors import ConfigError
from tests.reference.cases import chain, conv, from_, linear, of
from tests.support import ROOT, graph_of, python, settings_of, write_config

RULES = st.builds(LengthRule, st.integers(1, 3), st.integers(-3, 3), st.integers(1, 3))
TIMINGS = st.lists(RULES, max_size=3).map(lambda rules: Timing(tuple(rules)))
LONG = np.arange(1000, 1200)


def computation_of(network, **options):
    return Computation(graph_of(settings_of(network=network, **options)), training=True)


@given(TIMINGS, st.lists(TIMINGS, min_size=40, max_size=40))
def test_timings_that_match_give_equal_lengths(first, others):
    for other in filter(first.matches, others):
        np.testing.assert_array_equal(first.frames(LONG), other.frames(LONG))


@pytest.mark.parametrize(
    ("first", "second", "matches"),
    [
        ([LengthRule.strided(2), LengthRule.strided(3)], [LengthRule.strided(6)], True),
        ([LengthRule(offset=4), LengthRule.strided(1, 4)], [], True),
        ([LengthRule(3), LengthRule.strided(3)], [], True),
        ([LengthRule(1, 2, 2), LengthRule(2)], [LengthRule(1, 0, 2), LengthRule(2, 2)], True),
        ([LengthRule.strided(3), LengthRule(3)], [], False),
        ([LengthRule.strided(64)], [LengthRule.strided(64, 1)], False),
        ([LengthRule(max_frames=600)], [], False),
    ],
)
def test_which_timings_match(first, second, matches):
    assert Timing(tuple(first)).matches(Timing(tuple(second))) == matches


@pytest.mark.parametrize(("start", "end"), [(2, None), (2, -3), (1, 9), (-5, None), (-7, -2)])
def test_a_slice_in_time_is_as_long_as_pythons(start, end):
    layer = of("slice", axis="T", slice_start=start, slice_end=end, slice_step=2)
    computation = computation_of(chain(layer))
    expected = [len(range(frames)[start:end:2]) for frames in range(1, 15)]
    assert [computation.output_frames("output", frames) for frames in range(1, 15)] == expected


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (of("lineer", n_out=3), "Did you mean `linear`"),
        (linear(with_bais=False), "`with_bais` is not supported. Did you mean `with_bias`"),
        (of("rec", n_out=3, sampling=2), "`sampling` is not supported"),
        (of("rec", n_out=3, unit="gru"), "`unit` must be one of"),
        (of("rec", n_out=0), "`n_out` must be at least 1"),
        (of("rec"), "it needs the option `n_out`"),
        (of("copy", n_out=3), "`n_out` is 3, but its output has dimension 6"),
        (of("copy", **from_("output")), "form a loop"),
        (of("copy", **from_("dta")), "names `dta`, which is no layer"),
        (of("copy", **from_("data:ivector")), "`data:ivector`, which `extern_data`"),
        (of("layer_norm", **from_("data:classes")), "a source holds labels"),
        (of("slice", axis="s:1"), "the axis 's:1' does not exist in [batch, time, 6]"),
        (of("eval", eval="source(0).__class__"), "only runs from a Python config"),
        (of("eval", eval="tf.io.read_file(1)"), "only runs from a Python config"),
        (of("eval", eval="source(1)"), "of source(0) to source(0)"),
        (of("combine", kind="add", **from_("data", "strided")), "differ in length"),
        (of("combine", kind="add", **from_("data", "narrow")), "do not fit each other"),
        (linear(forward_weights_init="open('x')"), "is not understood"),
        (linear(forward_weights_init="random_normal(sigma=1)"), "mean, stddev"),
        (linear(reuse_params="wide"), "names `wide`, which is no layer"),
        (of("softmax", loss="ce", loss_opts={"smoothing": 0.1}), "`smoothing` is not supported"),
    ],
)
def test_mistakes_name_the_layer(layer, message):
    network = chain(layer, strided=conv((2,), strides=2, n_out=6), narrow=linear())
    with pytest.raises(ConfigError, match=re.escape(message)) as raised:
        computation_of(network)
    assert "l0" in str(raised.value)


def test_one_target_at_two_rates_is_refused():
    network = chain(conv((2,), strides=2), side=of("softmax", loss="ce"))
    with pytest.raises(ConfigError, match="Bring both to one rate"):
        api.check(write_config(network=network))


def test_check_needs_neither_tensorflow_nor_data():
    code = f"""
import sys
from sprint_bridge import api
print(api.check({str(ROOT / "examples" / "conformer.config")!r}, options="train:absent.hdf"))
print(api.check({write_config(network=chain(linear(3)))!r}), "tensorflow" in sys.modules)
"""
    assert python(code).stdout.splitlines()[1] == f"2 layers, {17 * 3 + 4 * 34} parameters False"


@pytest.mark.parametrize("run", [api.check, lambda config: api.train(config, data=[])])
def test_a_bad_later_stage_is_found_before_the_first_step(run):
    code = f"get_network = lambda epoch: {chain(linear())} if epoch < 3 else {chain(of('lineer'))}"
    with pytest.raises(ConfigError, match=r"epoch 3: Layer `l0` .* Did you mean `linear`"):
        run(write_config(code=code, num_epochs=4))
