"""`serve SYSTEM`, through OpenAI's own client on loopback."""

import asyncio
import io
import shutil
import socket
from pathlib import Path

import numpy as np
import openai
import pysubs2
import pytest
import soundfile

from sprint_bridge import api
from sprint_bridge.server.application import answering_on
from tests.support import run
from tests.synthetic_speech import spoken


@pytest.fixture
def ask(hybrid):
    """Starts a server, and sends it one request."""

    def send(file=hybrid / "data/wav/dev-00.wav", key="secret", limits=None, **options):
        async def asking():
            model = api.AcousticModel(hybrid / "system")
            server = answering_on(listener, model, limits or api.ServerLimits(), "secret")
            http = openai.DefaultAsyncHttpxClient(trust_env=False)
            client = openai.AsyncOpenAI(base_url=url, api_key=key, max_retries=0, http_client=http)
            async with server, client:
                made = await client.audio.transcriptions.create(file=file, model="any", **options)
                return [event async for event in made] if options.get("stream") else made

        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            return asyncio.run(asking())

    return send


def test_every_response_format(hybrid, ask):
    text = spoken(hybrid)["dev-00"]
    assert ask().text == text
    assert ask(response_format="text", language="en", temperature=0).strip() == text
    for kind in ("srt", "vtt"):
        assert pysubs2.SSAFile.from_string(ask(response_format=kind), kind)[0].plaintext == text
    verbose = ask(response_format="verbose_json", timestamp_granularities=["word", "segment"])
    expected = api.Recogniser(hybrid / "system").transcribe(hybrid / "data/wav/dev-00.wav")
    assert [(word.start, word.end) for word in verbose.words] == expected.times
    assert (verbose.segments[0].text, verbose.duration) == (text, pytest.approx(expected.end))
    assert [event.type for event in ask(stream=True)][-1] == "transcript.text.done"


def test_an_upload_needs_no_temporary_file(hybrid, ask, monkeypatch):
    content = (hybrid / "data/wav/dev-00.wav").read_bytes()
    tag = b"LIST" + (2**21).to_bytes(4, "little") + bytes(2**21)
    monkeypatch.setattr("tempfile.tempdir", "missing")
    assert ask(file=("a.wav", content + tag)).text == spoken(hybrid)["dev-00"]
    with pytest.raises(openai.BadRequestError, match="shorter than its header"):
        ask(file=("a.wav", content[: len(content) // 2]))


def test_the_token_and_bad_requests(ask):
    with pytest.raises(openai.AuthenticationError):
        ask(key="wrong")
    with pytest.raises(openai.BadRequestError, match="cannot be read") as refusal:
        ask(file=("../../a.wav", io.BytesIO(b"no audio")))
    assert "/tmp" not in refusal.value.body["message"]
    with pytest.raises(openai.BadRequestError, match="response_format"):
        ask(response_format="diarized_json")
    with pytest.raises(openai.APIStatusError, match="limit of 1000 bytes"):
        ask(limits=api.ServerLimits(body_bytes=1000))


@pytest.mark.parametrize("name", ["hours.flac", "hours.mka"])
def test_a_small_file_that_unpacks_to_hours_is_refused(ask, name):
    soundfile.write("hours.flac", np.zeros(2 * 3600 * 8000, np.int16), 8000)
    if name != "hours.flac":
        if not shutil.which("ffmpeg"):
            pytest.skip("needs ffmpeg")
        run("ffmpeg", "-i", "hours.flac", "-c", "copy", name)
    assert Path(name).stat().st_size < 10**6
    with pytest.raises(openai.APIStatusError, match="over the limit of 200 s") as refusal:
        ask(file=Path(name))
    assert refusal.value.status_code == 413
