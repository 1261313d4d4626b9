"""`serve SYSTEM`, through OpenAI's own client on loopback."""

import asyncio
import io
import os
import shutil
import socket
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import openai
import pysubs2
import pytest
import soundfile

from sprint_bridge import api
from sprint_bridge.server.application import answering_on
from sprint_bridge.speech.recognition.transcriber import Transcriber
from tests.support import run
from tests.synthetic_speech import RATE, spoken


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


def test_phrases_and_hot_words(hybrid, ask):
    text = spoken(hybrid)["dev-00"]
    assert ask(extra_body={"phrases": ["stop stop stop", text]}).text == text
    assert ask(extra_body={"phrases": "stop stop stop"}).text == ""
    with pytest.raises(openai.BadRequestError, match="no pronunciation for 'blorft'"):
        ask(extra_body={"hotwords": "go, blorft"})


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
        ask(limits=api.ServerLimits(audio_bytes=1000))


@pytest.mark.parametrize("name", ["hours.flac", "hours.mka"])
def test_a_small_file_that_unpacks_to_hours_is_refused(ask, name):
    soundfile.write("hours.flac", np.zeros(2 * 3600 * 8000, np.int16), 8000)
    if name != "hours.flac":
        if not shutil.which("ffmpeg"):
            pytest.skip("needs ffmpeg")
        run("ffmpeg", "-i", "hours.flac", "-c", "copy", name)
    assert Path(name).stat().st_size < 10**6
    with pytest.raises(openai.APIStatusError, match="over the limit of 200 s") as refusal:
        ask(file=Path(name), limits=api.ServerLimits(audio_seconds=200))
    assert refusal.value.status_code == 413


def open_files():
    return {os.path.realpath(path) for path in Path("/dev/fd").iterdir() if path.is_file()}


def test_an_hour_of_wav_is_transcribed_in_little_memory(hybrid, ask):
    speech = soundfile.read(hybrid / "data/wav/dev-00.wav")[0]
    with soundfile.SoundFile("hour.wav", "w", RATE, 1) as file:
        for _ in range(6):
            file.write(np.pad(speech, (600 * RATE - len(speech), 0)))
    ask()  # It imports what it needs.
    before = open_files()
    tracemalloc.start()
    with open("hour.wav", "rb") as file:
        found = ask(file=file, response_format="verbose_json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [segment.text for segment in found.segments] == [spoken(hybrid)["dev-00"]] * 6
    assert (found.duration, round(found.segments[-1].start / 10)) == (3600, 360)
    assert peak < Path("hour.wav").stat().st_size / 3
    assert open_files() == before


def test_an_upload_on_disk_is_checked_and_named_like_any_other(hybrid, ask, monkeypatch):
    limits = api.ServerLimits(body_bytes=100, frames=1)
    samples = soundfile.read(hybrid / "data/wav/dev-00.wav")[0]
    soundfile.write("a.ogg", samples, RATE)
    assert ask(file=Path("a.ogg"), limits=limits).text == spoken(hybrid)["dev-00"]
    with pytest.raises(openai.BadRequestError, match="The audio cannot be read: it is no audio"):
        ask(file=("a.wav", bytes(999)), limits=limits)
    soundfile.write("fast.wav", samples, 10**8)
    with pytest.raises(openai.BadRequestError, match="at 100000000 Hz"):
        ask(file=Path("fast.wav"), limits=limits)
    monkeypatch.setattr("tempfile.tempdir", "missing")
    with pytest.raises(openai.InternalServerError, match="TMPDIR"):
        ask(limits=limits)


def form(*parts, end=b"--edge--\r\n"):
    head = b'--edge\r\nContent-Disposition: form-data; name="%b"; filename="a"\r\n\r\n%b\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    return {"data": b"".join(head % part for part in parts) + end, "headers": headers}


def test_bad_forms(hybrid, against_server):
    audio = (b"file", (hybrid / "data/wav/dev-00.wav").read_bytes())

    async def scenario(client):
        for request, status, message in [
            ({"data": audio[1]}, 400, "multipart/form-data"),
            (form((b"other", b"1")), 400, "as `file`"),
            (form(audio, end=b""), 400, "as `file`"),
            (form(audio, audio), 400, "more than one"),
            (form((b"file", b"")), 400, "it is empty"),
            (form(end=b"--edge\r\n\0: \r\n"), 400, "form cannot be read"),
            (form(audio, (b"prompt", bytes(2**18))), 413, "All but"),
            (form(audio, *[(b"a", b"1")] * 64), 413, "64 fields"),
            (form(audio, (b"response_format", b"text")), 200, spoken(hybrid)["dev-00"]),
        ]:
            response = await client.post("/v1/audio/transcriptions", **request)
            assert (response.status, message in await response.text()) == (status, True), message

    against_server(scenario, served=api.AcousticModel(hybrid / "system"))


def test_a_long_transcription_holds_up_no_other(hybrid, against_server, monkeypatch):
    request = form((b"file", (hybrid / "data/wav/dev-00.wav").read_bytes()))
    began, may_end = threading.Semaphore(0), threading.Event()
    waits = iter([True, False, True, True, True])

    def pieces(*arguments, original=Transcriber.pieces):
        if next(waits, False):
            began.release()
            assert may_end.wait(20)
        return original(*arguments)

    async def scenario(client):
        async def post():
            return (await client.post("/v1/audio/transcriptions", **request)).status

        async def held_up():
            task = asyncio.create_task(post())
            await asyncio.to_thread(began.acquire)
            return task

        long = [await held_up()]
        assert await post() == 200
        long += [await held_up() for _ in range(3)]
        assert await post() == 429  # The server holds four times the limit for one.
        may_end.set()
        assert [*await asyncio.gather(*long), await post()] == [200] * 5

    monkeypatch.setattr(Transcriber, "pieces", pieces)
    model = api.AcousticModel(hybrid / "system")
    against_server(scenario, served=model, audio_bytes=len(request["data"]))
