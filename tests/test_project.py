"""The package's shape, and the manual's truth."""

import ast
import re
import runpy
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest
from matplotlib.image import imread

from sprint_bridge import api
from sprint_bridge.cli.main import app
from sprint_bridge.nn.graph.spec import LAYER_CLASSES
from sprint_bridge.rasr.configs.templates import MODES
from sprint_bridge.rasr.tools import find_tool
from tests.support import ROOT, blocks, needs_rasr, page, python, run, shell, write_config
from tests.synthetic_speech import spoken

PACKAGE = ROOT / "sprint_bridge"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def imported_modules(source, package):
    """What a file names in any import, as dotted names within the package."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            # for `import_module`, `python -m`, and code that a child runs
            names += re.findall(r"(?:\A|^from |^import )(sprint_bridge\.[\w.]+)", node.value, re.M)
            parts = re.findall(r"^from sprint_bridge import (\w+)", node.value, re.M)
            names += [f"sprint_bridge.{part}" for part in parts]
    return {name.partition(".")[2] for name in names if name.startswith("sprint_bridge.")}


@pytest.mark.parametrize(
    "source",
    [
        "from sprint_bridge import api",
        "import os, sprint_bridge.api as short",
        "def late():\n    from sprint_bridge.api import train",
        "from .. import api",
        "from ..api import train",
        "importlib.import_module('sprint_bridge.api')",
        "CODE = 'import sys\\nfrom sprint_bridge import api'",
    ],
)
def test_every_form_of_import_is_seen(source):
    assert {name[:3] for name in imported_modules(source, "sprint_bridge.cli")} == {"api"}


def test_folders_import_only_from_those_above_them():
    rows = re.findall(r"^\| (`[\w/]+/`.*?) \|", page("architecture.md").split("## Rules")[0], re.M)
    order = [folder.replace("/", ".") for folder in re.findall(r"`([\w/]+)/`", " ".join(rows))]
    folders = [*PACKAGE.glob("*/__init__.py"), *PACKAGE.glob("[nrs]*/*/__init__.py")]
    names = {".".join(path.parent.relative_to(PACKAGE).parts) for path in folders}
    assert set(order) == names - {"nn", "speech", "rasr"}
    order.insert(order.index("rasr.configs"), "rasr")
    order.insert(order.index("cli"), "")  # RASR's callbacks, which `__init__` gathers
    order = ["rasr_configs", "nn", "speech", *order, "__main__"]

    def rank(module):
        parts = module.split(".")
        return order.index(next(n for n in (".".join(parts[:2]), parts[0], "") if n in order))

    wrong = []
    for path in PACKAGE.rglob("*.py"):
        own = ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
        used = imported_modules(path.read_text(), ".".join(path.parent.relative_to(ROOT).parts))
        wrong += [f"{own} imports {name}" for name in used if rank(name) > rank(own)]
    assert not wrong, "\n".join(wrong)


def test_the_paths_and_names_in_the_architecture_exist():
    quoted = set(re.findall(r"`([\w./]+)`", page("architecture.md"))) - {"../shared", ".inc"}
    paths = {text for text in quoted if "/" in text}
    assert not {p for p in paths if not (ROOT / p).exists() and not (PACKAGE / p).exists()}
    code = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    defined = set(re.findall(r"^ *(?:class |def )?(\w+)(?:[(:]| = )", code, re.M))
    defined |= {*re.findall(r'"(\w+)"', code), *app}  # layer classes, losses and commands
    assert {name for text in quoted - paths for name in text.split(".")} - defined == set()


def test_every_folder_is_in_the_wheel():
    folders = {
        ".".join(p.parent.relative_to(ROOT).parts)
        for p in ROOT.glob("sprint_bridge/**/__init__.py")
    }
    assert folders <= set((ROOT / "setup.cfg").read_text().split())


def test_the_manual_lists_every_layer_option_mode_and_public_name():
    specs = "".join(path.read_text() for path in ROOT.glob("sprint_bridge/nn/graph/layers/*.py"))
    names = set(re.findall(r'(?:options\.\w+\(|_per_axis\(options, |option\()"(\w+)"', specs))
    names |= set(re.findall(r"^    (\w+): [\w |]+ = (?!option)", specs, re.M))  # with a default
    assert {"filter_size", "with_bias"} <= names
    names |= {name for spec in LAYER_CLASSES.values() for name in spec.harmless}
    not_in_configs = {"config.", "model", "outputs", "dilation", "onnx", "shape"}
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
        linked = path.parent / target if target else path
        assert linked.exists()
        text = linked.read_text() if anchor else ""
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


def test_the_script_behind_the_readmes_picture(hybrid, monkeypatch, capsys):
    text = spoken(hybrid)["dev-00"]
    files = [str(hybrid / "system"), str(hybrid / "data/wav/dev-00.wav")]
    monkeypatch.setattr(sys, "argv", ["", *files, text, "tiers.png"])
    runpy.run_path(str(ROOT / "examples" / "plot_alignment.py"), run_name="__main__")
    assert capsys.readouterr().out == f"{text}\n"
    assert imread("tiers.png").shape == imread(ROOT / "docs" / "alignment.png").shape


@needs_rasr
def test_training_in_a_rasr_setup():
    output = shell("\n".join(blocks(page("rasr-setup.md"), "sh")))
    reference, recognised = re.findall(r'<orth source="\w+">\n(.*)', output)
    assert reference.split() == recognised.replace("[SILENCE]", "").split()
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
