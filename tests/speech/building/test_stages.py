"""How stages are run, kept and reported."""

import errno
import os
import re
import shutil
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

from sprint_bridge.nn.frontends.log_mel import LogMel
from sprint_bridge.nn.io.cart import PhoneState
from sprint_bridge.speech.building.alignment_report import AlignmentReport
from sprint_bridge.speech.building.augmentation import Augmentation
from sprint_bridge.speech.building.networks import Regimen
from sprint_bridge.speech.building.plan import Plan
from sprint_bridge.speech.building.progress import BuildProgress
from sprint_bridge.speech.building.results import Features, Labelling, Speech
from sprint_bridge.speech.building.stage import Outcome, Stage
from sprint_bridge.speech.building.training import TrainingStage
from sprint_bridge.speech.search.topology import HmmTopology
from sprint_bridge.util.errors import ConfigError


@dataclass(frozen=True)
class Divide(Stage):
    """Notes in `ran` whether it found what an earlier try had left."""

    source: Path
    divisor: int
    ran: dict = field(compare=False)
    action: object = field(compare=False, default=None)

    def result(self, folder):
        return folder / "out"

    def cost(self):
        return self.divisor

    def make(self, space):
        self.ran[space.folder.stem] = (space.folder / "left").exists()
        (space.folder / "left").touch()
        if self.action:
            self.action()
        self.result(space.folder).write_text(str(int(self.source.read_text()) // self.divisor))
        return Outcome()


@dataclass(frozen=True)
class Train(Divide):
    kind: ClassVar[str] = "training"


def run_stages(system="system", divisor=1, first=None, second=None):
    ran = {}
    plan = Plan(Path(system), jobs=1)
    half = plan.add("first", Divide(Path("given"), 2, ran, first))
    plan.add("second", Train(half, divisor, ran, second))
    plan.run()
    return ran


def kill():
    raise KeyboardInterrupt


@pytest.fixture(autouse=True)
def given(own_folder_and_bridge):
    Path("given").write_text("4")


def test_exactly_the_stages_whose_inputs_changed_are_redone(monkeypatch):
    assert list(run_stages("old")) == ["first", "second"]
    Path("old").rename("system")
    assert list(run_stages()) == []
    Path("given").write_text("5")
    assert list(run_stages()) == ["first"]
    Path("system/first/out").write_text("7")
    assert list(run_stages()) == ["second"]
    assert list(run_stages(divisor=2)) == ["second"]
    Path("system/second/out").unlink()
    assert list(run_stages(divisor=2)) == ["second"]
    monkeypatch.setattr(Train, "version", 2)
    assert list(run_stages(divisor=2)) == ["second"]


@pytest.mark.parametrize(
    ("killed", "divisor", "expected"),
    [
        ("first", 1, {"first": True, "second": False}),
        ("second", 1, {"second": True}),
        ("second", 2, {"second": False}),
    ],
)
def test_only_a_stage_with_the_same_inputs_gets_what_a_kill_left(killed, divisor, expected):
    with pytest.raises(KeyboardInterrupt):
        run_stages(**{killed: kill})
    assert run_stages(divisor=divisor) == expected


def test_the_logs_of_an_older_release_do_not_stay_beside_new_results():
    run_stages()
    Path("system/first/stage.json").write_text('{"inputs": {}, "files": ["out"], "result": {}}')
    for name, age in (("old.log", 100), ("notes", -100)):
        Path("system/first", name).touch()
        os.utime(Path("system/first", name), (time.time() - age,) * 2)
    run_stages()
    assert Path("system/first/notes").exists()
    assert list(Path("system").rglob("old.log")) == [Path("system/earlier/first.1/old.log")]


def test_a_changed_setting_loses_no_training():
    run_stages(divisor=1)
    with pytest.raises(KeyboardInterrupt):
        run_stages(divisor=3, second=kill)
    assert run_stages(divisor=2) == {"second": False}
    assert run_stages(divisor=1) == {}
    assert Path("system/second/out").read_text() == "2"
    assert run_stages(divisor=3) == {"second": True}


def test_a_failure_leaves_the_old_result_and_a_success_the_users_work():
    def fill_disk():
        raise OSError(errno.ENOSPC, "No space left on device")

    run_stages()
    Path("system/first/out").write_text("7")
    Path("system/first/notes").write_text("mine")
    Path("given").write_text("6")
    with pytest.raises(OSError, match="No space"):
        run_stages(first=fill_disk)
    assert Path("system/first/out").read_text() == "7"
    run_stages()
    names = ("first/out", "first/notes", "earlier/first.1/out")
    assert [Path("system", name).read_text() for name in names] == ["3", "mine", "7"]


def test_a_stage_of_the_last_release_is_redone_and_set_aside():
    Path("system/first").mkdir(parents=True)
    Path("system/build.lock").touch()
    Path("system/first/out").write_text("9")
    Path("system/first/stage.json").write_text('{"inputs": {}, "files": ["out"], "result": {}}')
    assert "first" in run_stages()
    assert Path("system/earlier/first.1/out").read_text() == "9"


@dataclass(frozen=True)
class Padded(Divide):
    """Its result is large, and differs a little each time, as on another processor."""

    def caches(self):
        return ["out"]

    def make(self, space):
        super().make(space)
        with self.result(space.folder).open("a") as file:
            file.write("".join(np.random.default_rng().choice([" ", "\n"], 30)) + " " * 2**20)
        return Outcome()


def run_with_caches(divisor=1, keep=False):
    ran = {}
    plan = Plan(Path("system"), jobs=1)
    encoder = plan.add("encoder", Padded(Path("given"), 1, ran))
    features = plan.add("features", Padded(encoder, 2, ran))
    model = plan.add("training", Train(features, 1, ran))
    plan.add("dev", Divide(features, divisor, ran))
    plan.add("last", Divide(model, divisor, ran))
    plan.run(keep)
    return list(ran), sorted(path.parent.name for path in Path("system").glob("[ef]*/out"))


def test_caches_are_removed_and_made_again_only_for_a_stage_that_reads_them():
    assert run_with_caches() == (["encoder", "features", "training", "dev", "last"], [])
    assert run_with_caches() == ([], [])
    shutil.rmtree("system/last")
    assert run_with_caches() == (["last"], [])
    assert run_with_caches(divisor=2) == (["encoder", "features", "dev", "last"], [])
    assert run_with_caches(2, keep=True) == (["encoder", "features"], ["encoder", "features"])
    assert run_with_caches(2) == ([], [])
    Path("system/features/out").write_text("8" + " " * 2**20)
    assert run_with_caches(2) == (["training", "dev", "last"], ["features"])
    assert Path("system/last/out").read_text() == "4"


def test_a_foreign_folder_and_a_second_build_are_refused():
    Path("mine/data").mkdir(parents=True)
    with pytest.raises(ConfigError, match="neither empty nor a system"):
        run_stages("mine")
    with pytest.raises(ConfigError, match="Another"):
        run_stages(first=run_stages)


def test_the_time_left_follows_the_speed_that_each_kind_of_stage_shows(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr("time.monotonic", lambda: now)
    kinds = {"a": Divide, "b": Train, "c": Divide}
    progress = BuildProgress({name: kind(Path(), 10, {}) for name, kind in kinds.items()})
    with progress.running("a"):
        now += 600
    with progress.running("b"):
        progress.show(0.5)  # It was resumed.
        now += 60
        progress.show(0.6)
    assert re.findall(r"about (\d+) min", capsys.readouterr().err) == [str(4 + 10)]


def test_one_short_slow_stage_does_not_set_the_speed_of_a_kind_that_has_not_run(
    monkeypatch, capsys
):
    class Search(Divide):
        kind = "search"

    now = 0
    monkeypatch.setattr("time.monotonic", lambda: now)
    progress = BuildProgress(
        {"a": Divide(Path(), 99, {}), "b": Search(Path(), 1, {}), "c": Train(Path(), 100, {})}
    )
    with progress.running("a"):
        now += 480
    with progress.running("b"):
        progress.show(0)
        now += 60
        progress.show(0.5)
    assert re.findall(r"about (\d+) min", capsys.readouterr().err) == [str(1 + 10)]


def test_a_training_costs_by_the_speeds_that_it_reads():
    def cost(read, stored):
        bands = Features(Path(), LogMel(16000), Augmentation(stored), hours=2)
        speech = Speech(replace(bands, augmentation=Augmentation(read)), bands, {"a": ["word"]})
        regimen = Regimen(
            sub_epochs=6, partition_epoch=2, batch_frames=1, learning_rate=1, cost=100
        )
        stage = TrainingStage({}, regimen, speech, Labelling(HmmTopology, Path()), seed=1)
        return stage.cost() / len(speech.segments())

    three = (0.9, 1.0, 1.1)
    assert cost((1.0,), three) == pytest.approx(600, rel=0.01)
    assert cost(three, three) == pytest.approx(600, rel=0.01)


def report_of(lengths):
    """Ten quiet frames, thirty loud ones and ten quiet ones, as silence, `a`, `a`, silence."""
    states = [PhoneState("#", "si", "#", 0), *(PhoneState("#", "a", "#", s) for s in range(3))]
    energies = np.repeat([0.0, 1.0, 0.0], [10, 30, 10])
    report = AlignmentReport()
    labels = np.repeat([0, 1, 2, 3, 1, 2, 3, 0], lengths)
    report.add("aligned", [states[label] for label in labels], states[0], energies, 0 * energies)
    if lengths[0] == 0:
        report.add_failure("failed")
    joined = AlignmentReport()
    joined.join(report.as_bytes())
    return joined


def test_the_report_of_an_alignment_and_its_warnings():
    good = report_of([10, 4, 4, 4, 6, 6, 6, 10])
    assert good.summary() == "40 % silence, phones of 120 ms (120 to 180), 0 of 1 segments failed"
    assert good.warnings() == []
    no_silence = " ".join(report_of([0, 14, 4, 4, 6, 6, 16, 0]).warnings())
    assert "100 % of the quietest frames are in phones" in no_silence
    assert "50 % of the segments failed ('failed')" in no_silence
    peaky = " ".join(report_of([22, 1, 1, 1, 1, 1, 1, 22]).warnings())
    assert "80 % of the loudest frames are in silence" in peaky
    assert "100 % of the phones are as short" in peaky
