"""Real RASR on the digits task, with the configs that the traces were recorded from."""

import sys
from pathlib import Path

import pytest
from rapidfuzz.distance import Levenshtein

from sprint_bridge.rasr.tools import find_tool
from sprint_bridge.rasr.transcripts import logged_words
from tests.support import (
    BLSTM,
    FEED_FORWARD,
    SHARED,
    needs_rasr,
    needs_shared,
    run,
    scores,
    with_output,
    write_config,
)

pytestmark = [needs_rasr, needs_shared]

TRAINER = "[neural-network-trainer]\n"
ORDERED = TRAINER + 'corpus.python-segment-order = true\ncorpus.segments.file = ""\n'
CASES = {
    "partition": ("train-partition", "", BLSTM),
    "counted doubles": ("train-count-first", TRAINER + "single-precision = false", BLSTM),
    "mini-batch": ("train-minibatch", "", FEED_FORWARD),
    "unsupervised": (
        "train-unsupervised",
        "",
        with_output(BLSTM, loss="mse", target="data", activation=None),
    ),
    "soft control": ("python-control", ORDERED + "soft-alignments = true", BLSTM),
}


def rasr(tool, config, **variables):
    variables |= {"DATA": SHARED / "digits", "SET": "dev", "MODULE": "sprint_bridge"}
    variables |= {"python-program-name": sys.executable}
    arguments = (f"--*.{key}={value}" for key, value in variables.items())
    return run(find_tool(tool), f"--config={config}", *arguments)


@pytest.mark.parametrize("case", CASES)
def test_the_score_falls(case):
    base, more, network = CASES[case]
    Path("rasr.config").write_text(f"include {SHARED}/traces/{base}.config\n{more}\n")
    config = write_config(network=network, num_inputs=20, num_outputs=58)
    log = rasr("nn-trainer", "rasr.config", MODEL_CONFIG=config).stderr
    assert scores()[1] < 0.95 * scores()[0]
    assert "sprint_bridge: warning" not in log


def test_returnns_model_makes_returnns_three_errors():
    folder = SHARED / "returnn-blstm"
    options = f"configfile:{folder}/blstm.config,model:{folder}/models/blstm,epoch:5"
    options += f",prior_scale:0.7,prior_file:{folder}/prior.txt"
    log = rasr("speech-recognizer", SHARED / "digits/rasr/recognize.config", OPTIONS=options).stdout
    spoken, found = logged_words(log, "reference"), logged_words(log)
    assert (len(found), sum(map(Levenshtein.distance, spoken, found))) == (65, 3)
