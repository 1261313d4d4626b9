"""Cross-entropy, the full-sum loss, and the gradients of criteria that RASR computes."""

import numpy as np
import pytest

from sprint_bridge.api import Segment
from sprint_bridge.nn.config.returnn_names import WrapEpochValue
from sprint_bridge.nn.data.batching import collate
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.engine.sprint_loss import ExternalGradient, SprintLoss
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.kernels.full_sum import Automaton, full_sum
from tests.reference.cases import from_, of
from tests.support import (
    SHARED,
    gradients_of,
    graph_of,
    learner_of,
    log_softmax,
    needs_shared,
    settings_of,
    totals_of,
)

RANDOM = np.random.default_rng(0)
EDGES = np.array([(0, 1, 0), (1, 1, 0), (1, 2, 3), (2, 2, 3), (1, 2, 1), (2, 3, 4)], np.int32).T
AUTOMATON = Automaton(EDGES, RANDOM.random(6).astype(np.float32))
ROWS = [
    Segment(str(n), RANDOM.normal(size=(n, 6)).astype(np.float32), automaton=AUTOMATON)
    for n in (9, 5)
]
SCALES = {"am_scale": 0.3, "prior_scale": 0.2, "tdp_scale": 0.5}
BY_LOSS = {"output": of("softmax", loss="fast_bw", loss_opts=SCALES)}
BY_LAYERS = {
    "output": of("softmax", n_out=5),
    "prior": of("accumulate_mean", exp_average=0.01, is_prob_distribution=True, **from_("output")),
    "scores": of(
        "combine",
        kind="eval",
        eval="safe_log(source(0)) * am_scale - safe_log(source(1)) * prior_scale",
        eval_locals=SCALES,
        **from_("output", "prior"),
    ),
    "occupancies": of("fast_bw", align_target="sprint", tdp_scale=0.5, **from_("scores")),
    "trained": of(
        "copy",
        loss="via_layer",
        loss_opts={"align_layer": "occupancies", "loss_wrt_to_act_in": "softmax"},
        **from_("output"),
    ),
}


@pytest.mark.parametrize("size", [0.01, 1, 1000])
def test_cross_entropy_is_exact_where_posteriors_underflow(size):
    learner = learner_of(network={"output": of("softmax", loss="ce", with_bias=False)})
    features, labels = ROWS[0].features * np.float32(size), np.arange(9) % 5
    arrays = collate([learner.prepare(Segment("", features, {"classes": labels}))], learner.layout)
    expected = log_softmax(features.astype(np.float64) @ learner.network.weights()["output/W"])
    loss = totals_of(learner, arrays).sums["output"][0].numpy()
    assert loss == pytest.approx(-expected[range(9), labels].sum(), rel=1e-5)
    d_logits = np.exp(expected) - np.eye(5)[labels]
    (gradient,) = gradients_of(learner, arrays)
    np.testing.assert_allclose(gradient, features.T @ d_logits, atol=1e-5 * size)


@pytest.mark.parametrize("bias", [np.nan, np.inf])
def test_one_logit_that_is_not_finite_shows_in_the_loss(bias):
    learner = learner_of(network={"output": of("softmax", loss="ce")})
    learner.network.assign({"output/b": [0, 0, bias, 0, 0]})
    row = learner.prepare(Segment("", ROWS[0].features, {"classes": np.zeros(9, int)}))
    assert totals_of(learner, collate([row], learner.layout)).non_finite_rows == 1


@needs_shared
@pytest.mark.parametrize("number", [1, 2, 3])
def test_full_sum_matches_the_reference(number):
    automata, expected = (
        np.load(SHARED / "sequence" / name) for name in ("automata.dev.npz", "reference.npz")
    )
    index = automata["names"].tolist().index(f"dev/george/{number}")
    own = slice(*automata["offsets"][index : index + 2])
    posteriors = np.load(SHARED / "returnn-blstm" / "expected.npz")[f"posteriors_{number}"]
    automaton = Automaton(automata["edges"][:, own], automata["weights"][own])
    loss, occupancies = full_sum(automaton, np.log(posteriors))
    assert loss == pytest.approx(expected[f"full_sum_nll_{number}"], rel=1e-6)
    np.testing.assert_allclose(occupancies, expected[f"occupancies_{number}"], rtol=1e-4, atol=1e-7)


def test_full_sum_gradient_by_finite_differences():
    learner = learner_of(network=BY_LOSS)
    weights, arrays = learner.network.weights()["output/W"], collate(ROWS, learner.layout)
    gradient = gradients_of(learner, arrays)[0]
    direction, losses = RANDOM.normal(size=weights.shape), []
    for sign in (1, -1):
        learner.network.assign({"output/W": weights + sign * 0.01 * direction})
        losses.append(totals_of(learner, arrays).sums["output"][0].numpy())
    slope = np.sum(gradient * direction) * SCALES["am_scale"]
    assert slope == pytest.approx((losses[0] - losses[1]) / 0.02, rel=2e-3)


def test_the_published_layers_train_as_the_loss_does():
    learners = [learner_of(network=network) for network in (BY_LOSS, BY_LAYERS)]
    for learner in learners:
        learner.rate = 0.1
        for _ in range(3):
            learner.train(ROWS, Metrics())
    first, second = (learner.network.weights() for learner in learners)
    np.testing.assert_allclose(first["output/W"], second["output/W"], atol=1e-5)
    np.testing.assert_allclose(first["output/running_prior"], second["prior/mean"], atol=1e-6)
    assert np.ptp(second["prior/mean"]) > 1e-3


def test_a_segment_without_a_path_is_a_counted_skip():
    boards, weights = [Metrics(), Metrics()], []
    for board, extra in zip(
        boards, ([], [ROWS[0].replace(features=ROWS[0].features[:2])]), strict=True
    ):
        learner = learner_of(network=BY_LOSS)
        learner.rate = 0.1
        learner.train([*ROWS, *extra], board)
        weights.append(learner.network.weights()["output/W"])
    np.testing.assert_allclose(*weights, atol=1e-6)
    assert boards[0].scores("") == pytest.approx(boards[1].scores(""))
    assert boards[1].skips == {"no path through the automaton": 1}


@pytest.mark.parametrize(
    "scale",
    [
        [0.1, 0.2],
        {1: 0.1, 2: 0.2},
        lambda e: min(e, 2) / 10,
        WrapEpochValue(lambda epoch: min(epoch, 2) / 10),
    ],
)
def test_scales_by_epoch(scale):
    settings = settings_of(
        network={"output": of("softmax", loss="fast_bw", loss_opts={"am_scale": scale})}
    )
    scales = [
        graph_of(settings, epoch).layers["output"]["loss_opts"]["am_scale"] for epoch in (1, 2, 9)
    ]
    assert scales == [0.1, 0.2, 0.2]


def test_a_smoothed_lattice_gradient_by_finite_differences():
    logits, signal, direction = RANDOM.normal(size=(3, 4, 5))
    labels, prior = np.array([0, 1, 4, 4]), log_softmax(RANDOM.normal(size=5))
    options = {"ce_smoothing": 0.25, "prior_scale": 0.7, "error_scale": 0.1}
    graph = graph_of(
        settings_of(network={"output": of("softmax", loss="sprint", loss_opts=options)})
    )
    criterion = SprintLoss("output", Computation(graph, True).nodes[0].loss, True)
    criterion.divide_by(prior)
    np.testing.assert_allclose(
        criterion.scores(logits), log_softmax(logits) - 0.7 * prior, atol=1e-6
    )

    def loss(values):
        lattice = 0.1 * np.sum(signal * log_softmax(values))
        return 0.75 * lattice - 0.25 * log_softmax(values)[range(4), labels].sum()

    slope = np.sum(criterion.gradient(logits, ExternalGradient(0.0, signal), labels) * direction)
    assert slope == pytest.approx(
        (loss(logits + 1e-6 * direction) - loss(logits - 1e-6 * direction)) / 2e-6
    )
