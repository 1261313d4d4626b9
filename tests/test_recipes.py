"""The manual's recipes, as they are written."""

import shlex
from pathlib import Path

import numpy as np

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from tests.support import all_segments, blocks, page


def test_the_recipes(task_folder, train_set, capsys):
    Path("task").symlink_to(task_folder)
    base = blocks(page("rasr-setup.md"), "sh")[1].split("EOF")[1].removeprefix("'\n")
    sub_epochs, frozen, both = blocks(page("recipes.md"), "python")
    texts = {"am": base, "sub": base + sub_epochs, "tuned": base + frozen}
    histories = {}
    for name, text in texts.items():
        Path(f"{name}.config").write_text(text)
        histories[name] = api.train(f"{name}.config", data=train_set, options="dev_fraction:0.2")
    assert list(histories["sub"]) == list(range(1, 9))

    paths = ("models/am.003.h5", "tuned/am.003.h5")
    old, new = (read_checkpoint(Path(path)).weights for path in paths)
    assert {n for n in old if not np.array_equal(old[n], new[n])} == {"output/W", "output/b"}

    Path("both.config").write_text(both)
    capsys.readouterr()
    for line in "".join(blocks(page("recipes.md"), "sh")).splitlines():
        assert main(shlex.split(line)[1:]) == 0
    features = next(all_segments(train_set)).features
    mean = np.mean([api.AcousticModel(path).outputs(features) for path in paths], axis=0)
    combined = api.AcousticModel("both.h5")
    np.testing.assert_allclose(combined.outputs(features), mean, atol=1e-6)
    np.testing.assert_allclose(combined.log_prior, np.loadtxt("both.prior"), atol=1e-6)

    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    dev = [[histories[name][e].scores["dev_score"] for name in ("am", "tuned")] for e in (1, 2, 3)]
    assert rows[-3:] == [[str(e + 1), *(f"{score:.4f}" for score in dev[e])] for e in range(3)]
    (row,) = [row for row in rows if row[:2] == ["tuned/am.003.h5", "3"]]
    assert (row[2], row[-1]) == ("45,858", str(1 + np.argmin(dev, axis=0)[1]))
    assert Path("curves.png").read_bytes()[1:4] == b"PNG"
