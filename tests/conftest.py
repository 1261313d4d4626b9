import contextlib
import fcntl
import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import sprint_bridge
from sprint_bridge.demo import task
from sprint_bridge.nn.pretrained.files import DownloadError
from sprint_bridge.nn.pretrained.loading import load_encoder
from sprint_bridge.util.errors import BridgeError
from sprint_bridge.util.extras import opt_out_of_telemetry
from sprint_bridge.util.log import start_logging
from tests.host import Host
from tests.support import blocks, page, run, write_config
from tests.synthetic_speech import working_without_rasr

opt_out_of_telemetry()  # Tests load ONNX Runtime themselves.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    # Idle threads spin, at the other workers' cost. Tests of threads ask for them.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Modules never become garbage, and TensorFlow's take long to search for it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_collection_modifyitems(items):
    """The longest modules start first, so that no worker waits for one at the end."""
    longest = ("slurm", "real_speech", "sanitized", "encoders", "project", "distributed")
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in longest)


@pytest.fixture(autouse=True)
def own_folder_and_bridge(tmp_path, monkeypatch):
    """Each test starts as a RASR process does, in a folder with a blank and an umlaut."""
    folder = tmp_path / "work für test"
    folder.mkdir()
    monkeypatch.chdir(folder)
    start_logging()
    yield
    with contextlib.suppress(BridgeError):  # The test may have left in mid-epoch.
        sprint_bridge.exit()


@pytest.fixture(scope="session")
def built_once(tmp_path_factory, worker_id):
    """Gives a folder that the first worker to need it has had `fill` write. Tests only read it."""
    own = tmp_path_factory.getbasetemp()
    common = own if worker_id == "master" else own.parent

    def folder_of(name, fill):
        folder, done = common / name, common / f"{name}.done"
        with open(common / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                done.touch()
        return folder

    return folder_of


@pytest.fixture(scope="session")
def task_folder(built_once):
    return built_once("task", lambda to: task.write_task(to, train_segments=30, dev_segments=6))


@pytest.fixture(scope="session")
def train_set(task_folder):
    return {"class": "RasrCacheDataset", **vars(task.source(task_folder, "train"))}


@pytest.fixture(scope="session")
def dev_set(task_folder):
    return {"class": "RasrCacheDataset", **vars(task.source(task_folder, "dev"))}


@pytest.fixture
def host(task_folder):
    return Host(sprint_bridge, task.source(task_folder, "train"), task.CLASSES)


@pytest.fixture
def dev_host(task_folder):
    return Host(sprint_bridge, task.source(task_folder, "dev"), task.CLASSES)


@pytest.fixture(scope="session")
def trained(built_once, task_folder):
    """The config of a small BLSTM with twelve epochs on the synthetic task."""

    def train(folder):
        paths = {"model": str(folder / "am"), "learning_rate_file": str(folder / "rates")}
        config = write_config(folder / "am.config", num_epochs=12, **paths)
        Host(sprint_bridge, task.source(task_folder, "train"), task.CLASSES).train(config)
        assert os.path.exists(folder / "am.012.h5")

    return str(built_once("trained", train) / "am.config")


@pytest.fixture(scope="session")
def hybrid(built_once):
    """The folder in which First steps was followed, with what it printed in `stdout`."""

    def follow_first_steps(folder):
        with working_without_rasr(folder):
            script = "\n".join(blocks(page("first-steps.md"), "sh"))
            Path("stdout").write_text(run("bash", "-euc", script).stdout)

    return built_once("a $(b) #'c", follow_first_steps)


@pytest.fixture(scope="session")
def whisper_tiny():
    try:
        return load_encoder("openai/whisper-tiny").name
    except DownloadError as error:
        pytest.skip(str(error))
