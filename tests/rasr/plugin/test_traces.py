"""The replay host's calls against the recorded calls of real RASR."""

import json

import numpy as np
import pytest

from sprint_bridge.nn.config.datasets import CacheSource
from tests.host import Host, HostOptions
from tests.support import SHARED, needs_shared

pytestmark = needs_shared

THREE = [f"dev/george/{number}" for number in (1, 2, 3)]
LISTED = {"python_order": False, "segments": THREE}
TRAINER_TRACES = {
    "train-alignment": {},
    "train-alignment-lengths": {"with_lengths": True},
    "train-count-first": {"counting_pass": True},
    "train-criterion": {"target_mode": "criterion-by-sprint"},
    "train-double": {"dtype": np.float64},
    "train-generic": {"target_mode": "target-generic"},
    "train-generic-orth": {"target_mode": "target-generic", "with_alignment": False},
    "train-minibatch": {"buffer_frames": 1024, "mini_batch_frames": 256, "shuffle": True},
    "train-no-order": LISTED,
    "train-partition": {"partition": 2, "select_partition": 1},
    "train-short-buffer": {"buffer_frames": 420},
    "train-unsupervised": {"target_mode": "unsupervised"},
    "forward-dump": {"target_mode": "forward-only", **LISTED},
}


def shown(value):
    if isinstance(value, np.ndarray):
        order = "C" if value.flags.c_contiguous else "F"
        return f"ndarray({value.dtype}, {list(value.shape)}, {order})"
    return repr(value) if isinstance(value, bytes) else value


class Recorder:
    """Answers as the plugin behind the traces did."""

    def __init__(self, calls=None, prefix=""):
        self.calls, self.prefix = [] if calls is None else calls, prefix

    def __getattr__(self, name):
        def call(**arguments):
            self.calls.append(
                {"call": self.prefix + name, **{k: shown(v) for k, v in arguments.items()}}
            )
            if name == "getSegmentList":
                return self.two_epochs(arguments["segmentList"][:3])
            if "sprint_unit" in arguments:
                return Recorder(self.calls, "object.")
            frames = np.shape(arguments.get("features"))[1:]
            return np.full((58, *frames), 1 / 58, np.float32, order="F")

        return call

    def two_epochs(self, names):
        for name in names * 2:
            self.calls.append({"call": "(generator yields)", "segment": name})
            yield name
        self.calls.append({"call": "(generator ends)"})


def comparable(calls):
    """Leaves out what the traces abbreviate, and the counting pass's random order."""
    counting = sum(call["call"] == "getSegmentList" for call in calls) == 2
    for index, call in enumerate(call for call in calls if call["call"] != "(import)"):
        kept = call | {key: "…" for key in ("segmentList", "reference", "callback") if key in call}
        if info := kept.get("segmentsInfo"):
            kept["segmentsInfo"] = [
                (info[n]["nframes"], round(info[n]["time"], 2)) for n in THREE[:2]
            ]
        if "error" in kept:
            kept["error"] = round(kept["error"], 1)
        yield {"call": kept["call"]} if counting and index < 7 else kept


def replayed(play):
    files = {"features": "dev.features.cache", "alignment": "dev.alignment.cache"}
    files |= {"state_tying": "state-tying.txt", "corpus": "dev.corpus.xml"}
    source = CacheSource(**{key: str(SHARED / "digits" / name) for key, name in files.items()})
    play(Host(recorder := Recorder(), source, 58))
    return recorder.calls


def assert_as_traced(calls, name):
    traced = [json.loads(line) for line in (SHARED / "traces" / f"{name}.jsonl").open()]
    assert list(comparable(calls)) == list(comparable(traced))


@pytest.mark.parametrize("name", TRAINER_TRACES)
def test_trainer(name):
    config = f"action:{name.partition('-')[0]},configfile:model.config"
    options = HostOptions(**TRAINER_TRACES[name])
    assert_as_traced(replayed(lambda host: host.train(config, "model.config", options)), name)


def test_the_demos_host_calls_as_this_one_does():
    plain = replayed(lambda host: host.train("am.config"))
    assert plain == replayed(lambda host: host.train("am.config", options=HostOptions()))


def test_python_control():
    config, options = "action:train,configfile:model.config", HostOptions(**LISTED)
    assert_as_traced(replayed(lambda host: host.control(config, options)), "python-control")


def test_scorer():
    calls = replayed(lambda host: list(host.score("configfile:model.config", THREE)))
    assert_as_traced(calls, "scorer")
