"""Children that fail, stall or would outlive us. Shell scripts stand in for RASR."""

import gc
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sprint_bridge import api
from sprint_bridge.rasr.tuning.jobs import LoggedCommand, run_jobs
from sprint_bridge.util.errors import ConfigError, TrainingError
from sprint_bridge.util.processes import run, started
from tests.support import write_config


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo last words; sleep 60", r"stalled for 0.3 s .* ends: last words"),
        (
            r"printf '\100\0\0\0\0\0\0\0{' >&$SPRINT_BRIDGE_SOCKET; kill -SEGV $$",
            "was killed by SIGSEGV",
        ),
    ],
)
def test_a_child_that_keeps_failing_is_given_up(script, message, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", os.getcwd())
    Path("child").write_text(f"#!/bin/bash\necho x >> starts\n{script}\n")
    Path("child").chmod(0o755)
    child = {"sprintTrainerExecPath": "./child", "timeout_seconds": 0.3, "max_restarts": 2}
    with pytest.raises(TrainingError, match=f"Giving up after 3 tries.*{message}"):
        api.train(write_config(train={"class": "ExternSprintDataset", **child}))
    assert Path("starts").read_text() == "x\n" * 3
    with pytest.raises(ConfigError, match="Cannot start"):
        api.train(
            write_config(train={"class": "ExternSprintDataset", "sprintTrainerExecPath": "./no"})
        )


def test_no_child_outlives_kill_9():
    """The child is a wrapper script whose own child never looks at its socket."""
    Path("child").write_text("#!/bin/sh\nsleep 100 &\necho $! > pid.new; mv pid.new pid; wait\n")
    Path("child").chmod(0o755)
    code = """
import time
from sprint_bridge.rasr.children.child import Child, ChildCommand
child = Child(ChildCommand("./child", ()), "pool")
print(flush=True)
time.sleep(100)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        wait_until(Path("pid").exists)
        parent.kill()
    wait_until_gone(Path("pid").read_text())


def test_what_a_finished_child_leaves_running_is_ended():
    result = run(["sh", "-c", "sleep 100 >/dev/null 2>&1 & echo $!; exit 3"])
    assert result.returncode == 3
    wait_until_gone(result.stdout.decode())


def test_a_child_ends_with_its_block_and_leaves_no_descriptor():
    gc.collect()  # Earlier tests' files must not close in between.
    before = os.listdir("/proc/self/fd")
    with started(["sleep", "100"]) as process:
        pass
    with pytest.raises(subprocess.TimeoutExpired):
        run(["sleep", "100"], timeout=0.01)
    with pytest.raises(FileNotFoundError):
        run(["./absent"])
    assert (process.returncode, os.listdir("/proc/self/fd")) == (-9, before)


def test_jobs_take_turns_and_keep_their_logs():
    jobs = [
        LoggedCommand(["sh", "-c", f"echo {n}; echo two >&2"], Path(f"{n}.log")) for n in range(5)
    ]
    Path("0.log").write_text("of an earlier run")
    run_jobs(jobs, 2)
    assert [job.log.read_text() for job in jobs] == [f"{n}\ntwo\n" for n in range(5)]


def test_a_failing_job_ends_the_others_and_is_quoted():
    commands = [
        "echo $$ > new; mv new pid; exec sleep 100",
        "until [ -e pid ]; do sleep 0.01; done\n"
        "echo '<critical-error a=\"b\">\n no lexicon </critical-error>'; exit 3",
    ]
    jobs = [LoggedCommand(["sh", "-c", line], Path(f"{n}.log")) for n, line in enumerate(commands)]
    with pytest.raises(TrainingError, match=r"sh ended with status 3: no lexicon \(see 1.log\)"):
        run_jobs(jobs, 2)
    assert not Path("/proc", Path("pid").read_text().strip()).exists()


def test_a_silent_job_is_given_up(monkeypatch):
    monkeypatch.setattr("sprint_bridge.rasr.tuning.jobs._STALL_SECONDS", 0.1)
    with pytest.raises(TrainingError, match="was silent"):
        run_jobs([LoggedCommand(["sleep", "100"], Path("log"))])


def test_a_jobs_full_log_is_named():
    with pytest.raises(api.BridgeError, match="Cannot write /dev/full: No space"):
        run_jobs([LoggedCommand(["echo", "words"], Path("/dev/full"))])


def wait_until_gone(pid):
    status = Path(f"/proc/{pid.strip()}/stat")
    wait_until(lambda: not status.exists() or ") Z" in status.read_text())


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
