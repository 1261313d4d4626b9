"""All that follows a build works with only the packages of requirements-small.txt."""

import json
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import REFERENCE, ROOT, python
from tests.synthetic_speech import spoken

COMMANDS = """
import contextlib, json, logging, os, re, shutil, signal, sys, threading
from http.client import HTTPConnection
from importlib.machinery import PathFinder

class Blind(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in ABSENT + FOR_THE_SERVER else PathFinder.find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(PathFinder)] = Blind
from sprint_bridge.cli.main import main

def ask(port):
    try:
        with open("data/wav/dev-00.wav", "rb") as file:
            head = b'--x\\r\\nContent-Disposition: form-data; name="file"; filename="a"\\r\\n\\r\\n'
            body = head + file.read() + b"\\r\\n--x--\\r\\n"
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        kind = {"Content-Type": "multipart/form-data; boundary=x"}
        connection.request("POST", "/v1/audio/transcriptions", body, kind)
        with open("served", "wb") as file:
            file.write(connection.getresponse().read())
    finally:
        os.kill(os.getpid(), signal.SIGINT)

def ask_once_listening(record):
    if address := re.search(r"http://127.0.0.1:(\\d+)", record.getMessage()):
        threading.Thread(target=ask, args=[int(address[1])]).start()
    return True

logging.getLogger("sprint_bridge").addFilter(ask_once_listening)
shutil.copytree("reference/recogniser-3", "system")
for command in (
    "import reference/transformers/wav2vec2 --output imported",
    "transcribe imported data/wav/dev-00.wav",
    "update system --lm-text text",
    "transcribe system data/dev --output heard",
    "align system data/dev --output aligned.ctm",
    "wer system data/dev",
    "ship system --output shipped",
):
    assert main(command.split()) == 0, command
for command in (
    "build --train data/train --dev data/dev --lexicon data/words.dic --output built",
    "demo --output demo",
    "train reference/format-1/tiny.config",
    "serve system --port 0",
):
    assert main(command.split()) == 2, command
FOR_THE_SERVER.clear()
assert main("serve system --port 0".split()) == 0
"""


def installed_with(requirements, extras=("",)):
    """The distributions that pip installs for these lines of a requirements file."""
    names = set()
    for wanted in map(Requirement, requirements):
        if not wanted.marker or any(wanted.marker.evaluate({"extra": e}) for e in extras):
            names.add(canonicalize_name(wanted.name))
            names |= installed_with(metadata.requires(wanted.name) or [], ("", *wanted.extras))
    return names


def modules_absent_from(*installs):
    """For each set of distributions, the modules of this environment that it lacks."""
    owners = metadata.packages_distributions()
    del owners["sprint_bridge"]
    return [
        {module for module in owners if not names & {*map(canonicalize_name, owners[module])}}
        for names in installs
    ]


def test_import_update_transcribe_align_wer_and_serve(hybrid):
    Path("data").symlink_to(hybrid / "data")
    Path("reference").symlink_to(REFERENCE)
    said = spoken(hybrid)
    Path("text").write_text("\n".join(said.values()))
    lines = (ROOT / "requirements-small.txt").read_text().splitlines()
    small = installed_with(line for line in lines if not line.startswith("#"))
    serving = small | installed_with(["aiohttp", "python-multipart"])
    absent, still_absent = modules_absent_from(small, serving)
    assert {"tensorflow", "keras", "pytest"} <= still_absent
    lists = f"ABSENT = {[*still_absent]}; FOR_THE_SERVER = {[*(absent - still_absent)]}"
    result = python(lists + COMMANDS)
    assert "0.00 %" in result.stdout
    assert result.stderr.count("Run: pip install tensorflow\n") == 3
    assert "Run: pip install aiohttp python-multipart\n" in result.stderr
    assert not {"built", "demo"} & {path.name for path in Path().iterdir()}
    assert dict(line.split("\t") for line in Path("heard").read_text().splitlines()) == said
    aligned = [line.split()[4] for line in Path("aligned.ctm").read_text().splitlines()]
    assert aligned == " ".join(said.values()).split()
    assert json.loads(Path("served").read_text())["text"] == said["dev-00"]
