import contextlib
import os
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
def task_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("task")
    task.write_task(folder, train_segments=30, dev_segments=6)
    return folder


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
def trained(tmp_path_factory, task_folder):
    """The config of a small BLSTM with twelve epochs on the synthetic task. Tests only read it."""
    folder = tmp_path_factory.mktemp("trained")
    paths = {"model": str(folder / "am"), "learning_rate_file": str(folder / "rates")}
    config = write_config(folder / "am.config", num_epochs=12, **paths)
    Host(sprint_bridge, task.source(task_folder, "train"), task.CLASSES).train(config)
    assert os.path.exists(folder / "am.012.h5")
    return config


@pytest.fixture(scope="session")
def hybrid(tmp_path_factory):
    """The folder in which First steps was followed, with what it printed in `stdout`."""
    folder = tmp_path_factory.mktemp("steps") / "a $(b) #'c"
    folder.mkdir()
    with working_without_rasr(folder):
        script = "\n".join(blocks(page("first-steps.md"), "sh"))
        Path("stdout").write_text(run("bash", "-euc", script).stdout)
    return folder


@pytest.fixture(scope="session")
def whisper_tiny():
    try:
        return load_encoder("openai/whisper-tiny").name
    except DownloadError as error:
        pytest.skip(str(error))
