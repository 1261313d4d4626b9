"""The package's shape, and the manual's truth."""

import ast
import re
from pathlib import Path

import pytest

from sprint_bridge import api
from sprint_bridge.graph.spec import LAYER_CLASSES
from sprint_bridge.rasr.templates import MODES
from sprint_bridge.rasr.tools import find_tool
from tests.support import ROOT, blocks, needs_rasr, page, python, run, shell, write_config

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_folders_import_only_from_those_above_them():
    rows = re.findall(r"^\| (`\w+/`.*?) \|", page("architecture.md"), re.M)
    order = re.findall(r"`(\w+)/`", " ".join(rows))
    package = ROOT / "sprint_bridge"
    assert set(order) == {path.parent.name for path in package.glob("*/__init__.py")}
    for path in package.glob("*/**/*.py"):
        own = order.index(path.relative_to(package).parts[0])
        nodes = [
            node
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom)
        ]
        used = {
            node.module.split(".")[1] for node in nodes if node.module.startswith("sprint_bridge.")
        }
        assert used.isdisjoint(order[own + 1 :]), path


def test_every_folder_is_in_the_wheel():
    folders = {
        ".".join(p.parent.relative_to(ROOT).parts)
        for p in ROOT.glob("sprint_bridge/**/__init__.py")
    }
    assert folders <= set((ROOT / "setup.cfg").read_text().split())


def test_the_manual_lists_every_layer_option_mode_and_public_name():
    specs = "".join(path.read_text() for path in ROOT.glob("sprint_bridge/graph/layers/*.py"))
    names = set(re.findall(r'(?:options\.\w+\(|_per_axis\(options, |option\()"(\w+)"', specs))
    names |= set(re.findall(r"^    (\w+): [\w |]+ = (?!option)", specs, re.M))  # with a default
    assert {"filter_size", "with_bias"} <= names
    names |= {name for spec in LAYER_CLASSES.values() for name in spec.harmless}
    not_in_configs = {"config.", "model", "outputs", "dilation"}
    names = (names | LAYER_CLASSES.keys()) - not_in_configs
    for expected, name in (
        (names, "layers.md"),
        (api.__all__, "python.md"),
        (MODES, "commands.md"),
    ):
        assert set(expected) - set(re.findall(r"`([\w-]+)", page(name))) == set()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        text = (path.parent / target if target else path).read_text()
        headings = [h.lower().replace(" ", "-") for h in re.findall(r"^#+ (.*)", text, re.M)]
        assert not anchor or anchor in headings


def test_the_python_example():
    assert "Epoch 5" in python(blocks(page("python.md"), "python")[0]).stderr


def test_the_readmes_commands():
    """`make` would install again, so this runs what its two targets end in."""
    assert blocks(PAGES[0].read_text(), "sh")[0].split()[:2] == ["make", "demo"]
    plans = [run("make", "-n", "-C", ROOT, target).stdout for target in ("demo", "test")]
    assert ("bin/sprint-bridge demo\n" in plans[0], "bin/pytest" in plans[1]) == (True, True)
    output = shell("sprint-bridge demo")
    assert ("nn-trainer" in output) == bool(find_tool("nn-trainer"))
    assert float(re.search(r"Word error rate: ([\d.]+) %", output)[1]) < 5


@needs_rasr
def test_training_in_a_rasr_setup():
    output = shell("\n".join(blocks(page("rasr-setup.md"), "sh")))
    spoken, recognised = re.findall(r'<orth source="\w+">\n(.*)', output)
    assert spoken.split() == recognised.replace("[SILENCE]", "").split()
    assert all(Path(name).exists() for name in ("am.onnx", "prior.xml", "confusions.png"))


def test_the_example_of_a_users_layer_trains_and_needs_its_config(dev_set):
    config = write_config(code=blocks(page("layers.md"), "python")[0], learning_rate=0.005)
    history = api.train(config, data=dev_set)
    assert history[2].scores["train_score"] < history[1].scores["train_score"]
    assert (
        api.evaluate(api.AcousticModel(config), dev_set).total.score
        < history[1].scores["train_score"]
    )
    with pytest.raises(api.BridgeError, match="needs a config that defines the Keras layer `Gru`"):
        api.evaluate(api.AcousticModel("models/am.002.h5"), dev_set)
