"""Live audio over a WebSocket, in Vosk's protocol."""

import asyncio
import io
import json
import socket
import threading

import numpy as np
import pytest
import soundfile
import soxr
from aiohttp import ClientSession, WSCloseCode, WSMsgType, WSServerHandshakeError

from sprint_bridge import api
from sprint_bridge.server.application import answering_on
from sprint_bridge.server.vosk import Conversation
from tests.synthetic_speech import RATE, loud_spans, spoken

EOF = '{"eof" : 1}'


@pytest.fixture(scope="module")
def model(hybrid):
    return api.AcousticModel(hybrid / "system")


@pytest.fixture(scope="module")
def talks(hybrid):
    """Two of three sentences each, as 16-bit samples with their texts."""
    texts = spoken(hybrid)

    def talk(names):
        parts = [soundfile.read(hybrid / f"data/wav/{n}.wav", dtype="int16")[0] for n in names]
        return np.concatenate([np.pad(p, (RATE, 0)) for p in parts]), [texts[n] for n in names]

    return talk(list(texts)[:3]), talk(list(texts)[3:6])


async def converse(client, audio, step=3200, path="/", **config):
    """Waits for a reply to each message, as Vosk's clients do."""
    async with client.ws_connect(path) as connection:
        if config:
            await connection.send_json({"config": config})
        replies = []
        for start in range(0, len(audio), step):
            await connection.send_bytes(audio[start : start + step])
            replies.append(await connection.receive_json(timeout=30))
        await connection.send_str(EOF)
        replies.append(await connection.receive_json(timeout=30))
        assert (await connection.receive()).data == WSCloseCode.OK
        return replies


def texts(replies):
    return [reply["text"] for reply in replies if reply.get("text")]


async def status_of(client, path="/", **options):
    try:
        async with client.ws_connect(path, **options):
            return 101
    except WSServerHandshakeError as error:
        return error.status


def test_two_clients_at_once_get_their_words_with_times(against_server, talks):
    async def scenario(client):
        both = await asyncio.gather(*(converse(client, one.tobytes()) for one, _ in talks))
        for replies, (samples, said) in zip(both, talks, strict=True):
            assert texts(replies) == said
            assert {tuple(reply) for reply in replies} == {("partial",), ("result", "text")}
            assert any(reply.get("partial") for reply in replies)
            words = [word for reply in replies for word in reply.get("result", [])]
            assert [word["word"] for word in words] == " ".join(said).split()
            assert all(0.5 < word["conf"] <= 1 for word in words)
            times = [(word["start"], word["end"]) for word in words]
            np.testing.assert_allclose(times, loud_spans(samples / 32768), atol=0.08)

    against_server(scenario)


def test_the_config_a_wav_header_and_one_long_message(against_server, talks):
    samples, said = talks[0]
    fast = soxr.resample(samples, RATE, 44100)
    soundfile.write(file := io.BytesIO(), fast, 44100, format="WAV")

    async def scenario(client):
        replies = await converse(client, fast.tobytes(), 8001, sample_rate=44100.0, words=0)
        assert (texts(replies), replies[-1]) == (said, {"text": said[-1]})
        assert texts(await converse(client, file.getvalue(), 10**7)) == [
            " ".join(said[:2]),
            said[2],
        ]
        [best, other] = (await converse(client, samples.tobytes(), max_alternatives=2))[-1][
            "alternatives"
        ]
        assert (best["text"], best["confidence"] > other["confidence"]) == (said[-1], True)
        assert await converse(client, b"") == [{"text": ""}]

    against_server(scenario)


def test_a_phrase_list_holds_for_its_client_only(against_server, talks):
    samples, said = talks[0]
    longest = max(said, key=len)

    async def scenario(client):
        configs = [{"phrase_list": [longest, "[unk]"]}, {"phrase_list": [], "hotwords": ["go"]}]
        both = await asyncio.gather(*(converse(client, samples.tobytes(), **c) for c in configs))
        assert list(map(texts, both)) == [[longest], said]

    against_server(scenario)


def test_reset_ends_an_utterance_and_a_ping_is_answered(against_server, talks):
    samples, said = talks[0]

    async def scenario(client):
        async with client.ws_connect("/", autoping=False) as connection:
            for turn in range(2):
                await connection.send_bytes(samples.tobytes())
                await connection.send_str('{"reset" : 1}')
                replies = [await connection.receive_json() for _ in range(2)]
                assert " ".join(texts(replies)) == " ".join(said)
                assert replies[0]["result"][0]["start"] > turn * len(samples) / RATE
            await connection.ping(b"there?")
            assert (await connection.receive())[:2] == (WSMsgType.PONG, b"there?")

    against_server(scenario)


def test_a_bad_message_gets_its_reason_and_ends_the_session(against_server):
    soundfile.write(wide := io.BytesIO(), np.zeros((9, 8)), 48000, format="WAV")

    def config(**fields):
        return json.dumps({"config": fields})

    async def scenario(client):
        for messages, reason in [
            *(([text], "Text must be") for text in ("", "[" * 9999, "[1]", '{"config": 1}')),
            *(
                ([config(sample_rate=rate)], "`sample_rate`")
                for rate in (0, 1e9, "x", None, np.nan)
            ),
            ([config(max_alternatives=-1)], "`max_alternatives`"),
            ([config(model="other")], "`model`"),
            ([config(phrase_list={"go": 1})], "`phrase_list` must be a list"),
            ([config(hotwords=["blorft"])], "no pronunciation for 'blorft'"),
            ([bytes(99), config(sample_rate=16000)], "once audio"),
            ([b"OggS" + bytes(99)], "compressed"),
            ([wide.getvalue()], "samples a second"),
        ]:
            async with client.ws_connect("/") as connection:
                for one in messages:
                    await (connection.send_str if isinstance(one, str) else connection.send_bytes)(
                        one
                    )
                assert reason in [reply.json() async for reply in connection][-1]["error"]
                assert connection.close_code == WSCloseCode.POLICY_VIOLATION
        async with client.ws_connect("/") as connection:
            await connection.send_bytes(bytes(10_000))
            assert await connection.receive_json() == {"partial": ""}
            await connection.send_bytes(bytes(10_002))
            assert (await connection.receive()).data == WSCloseCode.MESSAGE_TOO_BIG
        assert "WebSocket" in (await (await client.get("/")).json())["error"]

    against_server(scenario, body_bytes=10_000)


def test_the_token_and_other_origins(against_server):
    own, other = f"http://127.0.0.1:{against_server.port}", "https://example.org"

    async def without_token(client):
        origins = (own, other, "null", "http://127.0.0.1:1", f"{own}.example.org")
        assert [await status_of(client, origin=one) for one in origins] == [101, *[403] * 4]
        assert await status_of(client, origin=other, headers={"Host": "example.org"}) == 403

    async def with_token(client):
        assert [await status_of(client, path) for path in ("/", "/?token=wröng")] == [401, 401]
        assert await status_of(client, "/?token=secret") == 101
        assert await status_of(client, headers={"Authorization": "Bearer secret"}) == 101
        assert await status_of(client, "/?token=secret", origin=other) == 403
        assert (await client.get("/result/none?token=secret")).status == 401

    against_server(without_token)
    against_server(with_token, token="secret")


def test_slow_silent_and_vanished_clients_cost_the_others_nothing(
    against_server, talks, monkeypatch
):
    samples, said = talks[0]
    began, may_end, slow_parts = threading.Event(), threading.Event(), []

    def hear(conversation, audio, partial, original=Conversation.hear):
        if audio.startswith(b"slow"):
            slow_parts.append(began.set())
            assert may_end.wait(30)
        original(conversation, audio, partial)

    async def scenario(client):
        slow = await client.ws_connect("/")
        await slow.send_bytes(b"slow" * 10**5)
        await asyncio.to_thread(began.wait)
        assert texts(await converse(client, samples.tobytes())) == said
        silent = await client.ws_connect("/")
        assert await status_of(client) == 429
        assert "Nothing came for 1 s" in (await silent.receive_json())["error"]
        await silent.close()
        slow.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        await asyncio.sleep(0.1)
        may_end.set()
        async with client.ws_connect("/"):
            assert texts(await converse(client, samples.tobytes(), 10**6))[-1] == said[-1]

    monkeypatch.setattr(Conversation, "hear", hear)
    against_server(scenario, live_sessions=2, client_seconds=1)
    assert len(slow_parts) == 1  # The rest of its message was dropped.


def test_a_client_that_never_reads_is_cut_off(against_server, monkeypatch):
    monkeypatch.setattr(Conversation, "reply", lambda _: "x" * 2**20)

    async def scenario(client):
        deaf = await client.ws_connect("/")
        for _ in range(40):
            await deaf.send_bytes(b"")
        assert await status_of(client) == 429
        await asyncio.sleep(1.5)
        assert await status_of(client) == 101

    against_server(scenario, live_sessions=1, client_seconds=0.5)


def test_clients_learn_that_the_server_stops(model):
    async def scenario():
        async with ClientSession() as client:
            async with answering_on(listener, model, api.ServerLimits(), None):
                connection = await client.ws_connect(url)
                closing = asyncio.create_task(connection.receive())
            assert (await closing).data == WSCloseCode.GOING_AWAY

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        asyncio.run(scenario())
