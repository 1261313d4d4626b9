"""The parts of a build that need no RASR."""

import sys
import time
from pathlib import Path

import numpy as np
import pytest

from sprint_bridge.errors import ConfigError, TrainingError
from sprint_bridge.formats.archive import ArchiveWriter
from sprint_bridge.formats.flow_cache import write_alignment, write_features
from sprint_bridge.rasr.processes import Job, run_jobs
from sprint_bridge.recipe import networks, training
from sprint_bridge.recipe.alignment import AlignmentReport
from sprint_bridge.recipe.stages import Stage, StageRunner, claimed
from sprint_bridge.recipe.tying import phone_classes


def run_stages(system, setting=0, killed=None):
    """`first` halves the file `given`, and `second` copies that. Returns what each found."""
    ran = {}

    def stage(name, source, change, **options):
        def make(space):
            ran[name] = (space.folder / "left").exists()
            (space.folder / "left").touch()
            if name == killed:
                raise KeyboardInterrupt
            (space.folder / "out").write_text(str(change(int((system / source).read_text()))))
            return {}

        return Stage(name, make, [source], cost=1, **options)

    stages = [
        stage("first", "given", lambda number: number // 2, settings=None),
        stage("second", "first/out", lambda number: number, settings=setting, resumes=True),
    ]
    StageRunner(system, stages, 1).run()
    return ran


def test_exactly_the_stages_whose_inputs_changed_are_redone():
    (system := Path("a")).mkdir()
    (system / "given").write_text("4")
    assert list(run_stages(system)) == ["first", "second"]
    system = system.rename("moved")
    assert list(run_stages(system)) == []
    (system / "given").write_text("5")
    assert list(run_stages(system)) == ["first"]
    (system / "first/out").write_text("7")
    assert list(run_stages(system)) == ["second"]
    assert list(run_stages(system, setting=1)) == ["second"]
    (system / "second/out").unlink()
    assert list(run_stages(system, setting=1)) == ["second"]


@pytest.mark.parametrize(
    ("killed", "setting", "expected"),
    [
        ("first", 0, {"first": False, "second": False}),
        ("second", 0, {"second": True}),
        ("second", 1, {"second": False}),
    ],
)
def test_only_a_training_with_the_same_inputs_gets_what_a_kill_left(killed, setting, expected):
    Path("given").write_text("4")
    with pytest.raises(KeyboardInterrupt):
        run_stages(Path(), killed=killed)
    assert run_stages(Path(), setting) == expected


def test_a_foreign_folder_and_a_second_build_are_refused():
    Path("mine/data").mkdir(parents=True)
    with pytest.raises(ConfigError, match="neither empty nor a system"), claimed(Path("mine")):
        pass
    with claimed(Path("new")), pytest.raises(ConfigError, match="Another"), claimed(Path("new")):
        pass


def test_a_failing_job_ends_the_others_and_is_quoted():
    commands = [
        "exec sleep 60",
        "echo '<critical-error a=\"b\">\n no lexicon </critical-error>'; exit 3",
    ]
    jobs = [Job(["sh", "-c", line], Path(), Path(f"{n}.log")) for n, line in enumerate(commands)]
    start = time.monotonic()
    with pytest.raises(TrainingError, match=r"sh ended with status 3: no lexicon \(see 1.log\)"):
        run_jobs(jobs, 2)
    assert time.monotonic() - start < 25


def test_a_silent_job_is_given_up(monkeypatch):
    monkeypatch.setattr("sprint_bridge.rasr.processes._STALL_SECONDS", 0.1)
    with pytest.raises(TrainingError, match="was silent"):
        run_jobs([Job([sys.executable, "-c", "import time; time.sleep(60)"], Path(), Path("log"))])


def report_of(lengths):
    """Ten quiet frames, thirty loud ones and ten quiet ones, as silence, `a`, `a`, silence."""
    names = ["[silence]{#+#}@i@f.0", *(f"a{{#+#}}@i@f.{state}" for state in range(3))]
    with open("f", "wb") as first, open("a", "wb") as second:
        features, alignments = ArchiveWriter(first), ArchiveWriter(second)
        for name in ("aligned", "failed")[: 1 + (lengths[0] == 0)]:
            write_features(features, name, np.repeat([[0.0], [1.0], [0.0]], [10, 30, 10], axis=0))
        labels = np.repeat([0, 1, 2, 3, 1, 2, 3, 0], lengths)
        write_alignment(alignments, "aligned", labels, dict(enumerate(names)))
        features.finish()
        alignments.finish()
    return AlignmentReport(Path("a"), Path("f"))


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


def test_phone_classes_follow_the_sound_and_not_the_counts():
    means = {"m": 0.0, "n": 0.2, "s": 5.0, "z": 5.5, "a": 20.0}
    counts = {"m": 1000, "n": 900, "s": 1, "z": 2, "a": 1}
    sums = {phone: np.array([counts[phone], counts[phone] * means[phone]]) for phone in means}
    assert ["".join(sorted(group)) for group in phone_classes(sums)] == ["mn", "sz", "mnsz"]


def test_sizes_grow_with_the_data_within_bounds():
    sizes = [networks.Sizes(hours) for hours in (0.01, 0.6, 100, 10000)]
    assert [(s.levels, s.units, s.most_states) for s in sizes[1::2]] == [
        (2, 128, 400),
        (6, 512, 9001),
    ]
    for size in sizes:
        for schedule in (size.flat_start(), size.cross_entropy(0.25)):
            assert schedule.epochs >= 2
            assert size.hours / schedule.parts <= 2


def test_a_users_network_is_tried_before_any_training():
    def check(network):
        Path("own.config").write_text(f"#!returnn\nnum_inputs = 7\nnetwork = {network}")
        sizes = networks.Sizes(1)
        text = networks.main_network(sizes, Path("own.config"))
        training.check_own_network(Path("own.config"), text, sizes.cross_entropy(1), Path("check"))

    check({"output": {"class": "softmax", "n_out": 9001, "loss": "ctc"}})
    with pytest.raises(ConfigError, match=r"--model own.config .*`lstn`"):
        check({"output": {"class": "softmax", "from": "a"}, "a": {"class": "lstn"}})
