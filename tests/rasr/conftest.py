import pytest

from sprint_bridge import api
from sprint_bridge.demo import task
from sprint_bridge.rasr.configs.templates import MODES, tool_of
from sprint_bridge.rasr.tools import find_tool
from tests.support import run


@pytest.fixture
def rasr(task_folder):
    class Rasr:
        folder = task_folder

        def write(self, mode, part="train", more="", **given):
            files = task.source(task_folder, part)
            paths = {key: getattr(files, key) for key in ("corpus", "features", "alignment")}
            paths |= {"lexicon": task_folder / "lexicon.xml", "lm": task_folder / "lm.arpa"}
            if MODES[mode] == "lattice-processor" or mode.startswith("lattices"):
                paths["lattices"] = "lattices"
            api.rasr_config(mode, f"{mode}.config", force=True, **paths | given)
            with open(f"{mode}.config", "a") as file:
                file.write(f"\n{more}\n")
            return [str(find_tool(tool_of(mode, "lattices" in given))), f"--config={mode}.config"]

        def run(self, mode, part="train", status=0, **given):
            result = run(*self.write(mode, part, **given), status=status)
            assert "sprint_bridge:" not in result.stdout
            return result

        def child(self, mode, key="sprintExecPath", **given):
            tool, config = self.write(mode, **given)
            return {key: tool, "sprintConfigStr": config}

        def dataset(self, **given):
            return {
                "class": "ExternSprintDataset",
                **self.child("dataset", "sprintTrainerExecPath", **given),
            }

    return Rasr()
