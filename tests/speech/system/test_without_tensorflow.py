"""All that follows a build works where TensorFlow is not installed."""

import json
from pathlib import Path

from tests.support import REFERENCE, python
from tests.synthetic_speech import spoken

COMMANDS = """
import contextlib, json, logging, os, re, shutil, signal, sys, threading
from http.client import HTTPConnection

sys.modules.update(tensorflow=None, keras=None)  # Importing either now fails.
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
    "serve system --port 0",
):
    assert main(command.split()) == 0, command
"""


def test_import_update_transcribe_align_wer_and_serve(hybrid):
    Path("data").symlink_to(hybrid / "data")
    Path("reference").symlink_to(REFERENCE)
    said = spoken(hybrid)
    Path("text").write_text("\n".join(said.values()))
    assert "0.00 %" in python(COMMANDS).stdout
    assert dict(line.split("\t") for line in Path("heard").read_text().splitlines()) == said
    aligned = [line.split()[4] for line in Path("aligned.ctm").read_text().splitlines()]
    assert aligned == " ".join(said.values()).split()
    assert json.loads(Path("served").read_text())["text"] == said["dev-00"]
