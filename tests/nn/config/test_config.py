import ast
import codecs
import contextlib
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sprint_bridge.nn.config import keys
from sprint_bridge.nn.config.data import Chunking
from sprint_bridge.nn.config.datasets import CacheSource, HdfSource
from sprint_bridge.nn.config.options import Options, parse_option_string
from sprint_bridge.nn.config.runtime import cpu_threads
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.util.errors import BridgeError, ConfigError
from tests.support import ROOT

SYNTAXES = {
    "python": '#!rnn.py\nmodel = "möd el"\nnum_epochs = 3 + 4\nchunking = "50:25"\n'
    "learning_rates = [0.1, 0.2]\nshuffle_batches = True\n",
    "json": '// Note\n{"model": "möd el", /* another */ "num_epochs": 7, "chunking": "50:25",\n'
    '"learning_rates": [0.1, 0.2], "shuffle_batches": true, "url": "http://x/*y*/"}\n',
    "lines": "# A comment\nmodel  möd el # another\nnum_epochs 3\nnum_epochs\t7\nchunking 50:25\n"
    "learning_rates 0.1,0.2\nshuffle_batches Yes\n",
}
SAVED_AS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows": lambda text: text.encode("cp1252"),
    "blank lines": lambda text: f"\n \n{text}\n\n".encode(),
}


def from_text(text, options=""):
    Path("a.config").write_text(text)
    return Settings.from_option_string(f"configfile:a.config,{options}", "train")


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_every_syntax_however_saved(syntax, saved_as):
    Path("a.config").write_bytes(SAVED_AS[saved_as](SYNTAXES[syntax]))
    settings = Settings("a.config")
    assert (settings.loading.model, settings.loading.last_epoch) == ("möd el", 7)
    assert settings.data.train_batches.chunking == Chunking(50, 25)
    assert settings.data.train_batches.shuffle
    assert settings.rates.listed == {1: 0.1, 2: 0.2}


def test_overrides_get_the_options_type():
    options = (
        " num_epochs : 9 , shuffle_batches:0,learning_rates:0.5;0.25, model:a:b,optimizer:adam,"
    )
    settings = from_text(SYNTAXES["python"], options)
    assert (settings.loading.last_epoch, settings.loading.model) == (9, "a:b")
    assert not settings.data.train_batches.shuffle
    assert settings.rates.listed == {1: 0.5, 2: 0.25}
    assert settings.update.rule == "adam"


def test_python_config_sees_task_and_overrides_and_stays_off_stdout(capsys):
    text = "#!\nprint('hello')\nmodel = f\"{task}-{config.int('depth', 2)}\"\n"
    assert from_text(text).loading.model == "train-2"
    assert from_text(text, "depth:6").loading.model == "train-6"
    assert capsys.readouterr().out == ""


def test_include():
    Path("base").write_text("num_epochs 3\nmodel m\n")
    assert from_text("include base\nnum_epochs 4\n").loading.last_epoch == 4
    with pytest.raises(ConfigError, match="nests deeper than 64"):
        from_text("include a.config\n")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("#!\n", "prior_scael:1", "Did you mean `prior_scale`"),
        ("#!\n", "num_epochs:many", "`num_epochs` in a.config is 'many', but must be a number"),
        (" \n", "", "is empty"),
        ("#!\n", "epoch=3", "is not `key:value`"),
        ("#!\n", "num_epochs:__import__('os').getpid()", "must be a number"),
        ("#!\n\nx = 1 / 0\n", "", "a.config:3: ZeroDivisionError"),
        ("#!\nraise SystemExit(0)\n", "", "SystemExit"),
        ("num_epochs = 3\n", "", "needs `#!` as its first line"),
        ('{"a": 1,\n}', "", "line 2"),
        ('{"network": ' + '{"a":' * 70 + "1" + "}" * 71, "", "limit of 64"),
        ('{"a": ' + "[" * 100000, "", "nests deeper"),
        ("#!\nchunking = '20:50'\n", "", "between 1 and its size"),
        ("#!\nbatching = 'laplce:.9'\n", "", "Did you mean `laplace`"),
        ("#!\noptimizer = {'class': 'adam', 'beta_1': 0}\n", "", "Did you mean `beta1`"),
        ("#!\ntruncation = 20\n", "", "`truncation`"),
        ("#!\ncleanup_old_models = {'keep': ['best']}\n", "", "a list of epochs"),
        *(
            (f"#!\n{key} = 1\n", "", f"`{key}` in a.config is not supported")
            for key in (
                "grad_norm_to_clip_to_zero",
                "use_last_best_model",
                "param_dropout",
                "dry_run",
            )
        ),
        ("#!\nuse_theano = True\n", "", "Theano"),
        *(
            (f"#!\n{key} = 2\n", "", "docs/distributed.md")
            for key in ("share_batches", "update_batch_size", "reduction_rate")
        ),
    ],
    ids=lambda value: value[:24],
)
def test_mistakes_are_named(text, options, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        from_text(text, options).check_for_training()


def test_misspelling_in_a_file_is_a_warning_and_helpers_are_not():
    settings = from_text("#!\nimport os\noptimizer_epsiloon = 1\nsources = dropout = 0\n")
    (warning,) = settings.misspellings()
    assert "Did you mean `optimizer_epsilon`" in warning


def test_an_option_of_training_does_not_stop_recognition():
    assert (
        from_text("#!\ntruncation = 20\nchunking = 'x'\n", "prior_scale:0.3").scorer.prior_scale
        == 0.3
    )


def test_dataset_forms():
    settings = Settings({"sprint_trainer_exec_path": "nn-trainer"})
    assert settings.dataset("a.hdf, b.hdf", "dev").source == HdfSource(("a.hdf", "b.hdf"))
    assert settings.dataset("a.bundle", "dev").source == CacheSource("a.bundle")
    command = settings.dataset("sprint:--config='a b' --x=$(id);ls", "dev").source.command
    assert (command.executable, command.arguments) == (
        "nn-trainer",
        ("--config=a b", "--x=$(id);ls"),
    )


def test_threads_follow_the_booking_and_the_affinity(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1, 2, 3})
    for booked, expected in (("1", 1), ("16", 4), ("2,1", 2), ("", 4)):
        monkeypatch.setenv("OMP_NUM_THREADS", booked)
        assert cpu_threads() == expected


WORDS = st.text("abc_019./ä", min_size=1, max_size=6)


@given(st.dictionaries(WORDS, WORDS, min_size=1), st.sampled_from(["", " ", "\t"]))
def test_option_strings_round_trip(pairs, blank):
    text = ",".join(f"{blank}{key}{blank}:{blank}{value}{blank}" for key, value in pairs.items())
    assert parse_option_string(text + ",") == pairs


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 99) | st.floats() | st.text("a1:.,{", max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["data", "class", "1"]), inner)
    ),
    max_leaves=4,
)


@given(VALUES)
def test_any_value_of_any_option_is_taken_or_refused_by_message(value):
    for key in sorted(keys.HONOURED):
        with contextlib.suppress(BridgeError):
            settings = Settings({key: value})
            settings.check_for_training()
            assert settings.scorer.precision in ("", "float32", "float16", "int8")


def test_the_table_of_options_is_what_the_code_reads_and_the_docs_list():
    package = ROOT / "sprint_bridge" / "nn" / "config"
    code = "".join(p.read_text() for p in package.glob("*.py") if p.name != "keys.py")
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "options.md").read_text()))
    unread = {
        key
        for key in keys.HONOURED
        if f'"{key.removeprefix("newbob_")}"' not in code.replace('"newbob_', '"')
    }
    assert not unread
    assert not keys.KNOWN - documented


def looked_up_names(source):
    """The constant keys that code asks any mapping for. Writing a config is not asking."""
    keys_asked = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            keys_asked.append(node.slice)
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in LOOKUPS:
            keys_asked += node.args[:1]
        elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
            keys_asked.append(node.left)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd):
            keys_asked += [*getattr(node.left, "elts", ()), *getattr(node.right, "elts", ())]
    return {key.value for key in keys_asked if isinstance(key, ast.Constant)}


LOOKUPS = {"pop", "setdefault", *vars(Options)}
# By the start of a path: keys of sets, layers, stored files and TF_CONFIG, spelt like options.
NAMESAKES = {
    "": {"train", "dev", "eval", "loss", "target", "model", "labels", "blank", "momentum"},
    "nn/engine/changes.py": {"behavior_version"},
    "nn/engine/sprint_loss.py": {"prior_scale"},
    "nn/engine/worker_rank.py": {"task"},
    "nn/io/learning_rates.py": {"learning_rate"},
    "nn/graph/graph.py": {"behavior_version", "front_end"},
    # A build writes a config as a user would, and reads back what it has written.
    "speech/building/": {"network", "window", "learning_rate", "chunking"} | {"preload_from_files"},
}


@pytest.mark.parametrize(
    "code", ['x["load"]', 'x.get("load", 1)', 'x.text("load")', '"load" in x', 'x & {"load"}']
)
def test_every_form_of_look_up_is_seen(code):
    assert looked_up_names(code) == {"load"}


def test_only_the_config_folder_looks_options_up():
    package = ROOT / "sprint_bridge"
    found = {}
    for path in set(package.rglob("*.py")) - set(package.glob("nn/config/*.py")):
        name = path.relative_to(package).as_posix()
        allowed = (names for place, names in NAMESAKES.items() if name.startswith(place))
        if names := (looked_up_names(path.read_text()) & keys.KNOWN).difference(*allowed):
            found[name] = names
    assert not found
