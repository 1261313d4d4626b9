import asyncio
import io
import socket
import threading
import weakref

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.server.jobs import Jobs

FEATURES = np.random.default_rng(0).normal(size=(9, 16))
BODY = {"data": FEATURES.tolist(), "name": "<b>007\n"}


def npy(array, **options):
    np.save(file := io.BytesIO(), array, **options)
    return file.getvalue()


@pytest.fixture
def model(trained):
    return api.AcousticModel(trained)


async def raw_request(port, start, headers=""):
    """Returns a connection that has sent the head of a request and reads nothing by itself."""
    connection = socket.create_connection(("127.0.0.1", port))
    connection.sendall(f"{start} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode())
    await asyncio.sleep(0.05)
    return connection


async def submit(client, **request):
    response = await client.post("/classify", **request or {"json": BODY})
    assert response.status == 202
    return f"/result/{(await response.json())['id']}"


def test_json_npy_and_rpc_give_the_models_outputs(against_server, model):
    expected = model.outputs(FEATURES)

    async def scenario(client):
        assert (await (await client.get("/health")).json())["output_dim"] == 34
        answer = await (await client.get(await submit(client) + "?wait=20")).json()
        assert (answer["name"], answer["labels"]) == (
            BODY["name"],
            list(map(str, expected.argmax(1))),
        )
        np.testing.assert_array_equal(np.float32(answer["outputs"]), expected)
        path = await submit(client, data=npy(np.asfortranarray(FEATURES)))
        response = await client.get(f"{path}?wait=20", headers={"Accept": "application/x-npy"})
        np.testing.assert_array_equal(np.load(io.BytesIO(await response.read())), expected)

        async def call(method, params):
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return await (await client.post("/rpc", json=body)).json()

        job = (await call("classify", BODY))["result"]["id"]
        np.testing.assert_array_equal(
            np.float32((await call("result", [job, 20]))["result"]["outputs"]), expected
        )
        failures = [
            await call("other", []),
            await call("classify", {"data": 1}),
            await call("result", ["x"]),
        ]
        assert [failure["error"]["code"] for failure in failures] == [-32601, -32602, -32000]
        calls = [{"id": key, "method": "result", "params": [key]} for key in (job, "x")]
        batch = await (await client.post("/rpc", json=[*calls, {"method": "result"}])).json()
        assert [answer["id"] for answer in batch] == [job, "x"]
        assert batch[0]["result"]["labels"] == answer["labels"]

    against_server(scenario)


def test_bad_requests(against_server):
    bad = [
        b"",
        b"{",
        b"[" * 2000,
        b"[]",
        b'{"data": [[1], [1, 2]]}',
        b'{"data": [["1"]]}',
        b'{"data": [[]]}',
    ]
    bad += [npy(FEATURES)[:200], npy(FEATURES * np.nan), npy(FEATURES.T[:, :3]), npy(FEATURES[:0])]
    bad += [
        npy(np.array([[None]]), allow_pickle=True),
        npy(FEATURES).replace(b"(9, 16), }      ", b"(9999999, 16), }"),
    ]

    async def scenario(client):
        for body, status in [
            *((body, 400) for body in bad),
            (bytes(3001), 413),
            (npy(np.ones((21, 16), "f")), 413),
        ]:
            response = await client.post("/classify", data=body)
            assert (response.status, "error" in await response.json()) == (status, True), body
        assert (await client.get("/result/none")).status == 404
        assert (await client.get("/health", headers={"Host": "example.org"})).status == 403

    against_server(scenario, body_bytes=3000, frames=20)


def test_a_full_queue_refuses_and_results_expire(against_server, model, monkeypatch):
    may_score, outputs = threading.Event(), model.scorer.outputs
    monkeypatch.setattr(
        model.scorer, "outputs", lambda segment: may_score.wait(20) and outputs(segment)
    )

    async def scenario(client):
        first, second = await submit(client), await submit(client)
        assert (await client.post("/classify", json=BODY)).status == 429
        assert (await client.get(first)).status == 202
        may_score.set()
        assert (await client.get(f"{second}?wait=20")).status == 200
        await asyncio.sleep(0.3)
        assert (await client.get(first)).status == 404
        await submit(client)

    against_server(scenario, queue=2, result_seconds=0.2)


def test_a_token_is_required_once_it_is_set(against_server):
    async def scenario(client):
        for headers in ({}, {"Authorization": "Bearer wröng"}):
            assert (await client.post("/classify", json=BODY, headers=headers)).status == 401
        await submit(client, json=BODY, headers={"Authorization": "Bearer secret"})

    against_server(scenario, token="secret")


def test_a_stalled_download_counts_against_the_limit_until_it_is_ended(against_server):
    output = {"class": "softmax", "n_out": 9001}
    wide = {"network": {"output": output}, "num_inputs": 16, "allow_random_model_init": True}
    request = {"data": npy(np.zeros((1000, 16), "f"))}  # 36 MB of outputs

    async def scenario(client):
        path = await submit(client, **request)
        fetched = await client.get(f"{path}?wait=20", headers={"Accept": "application/x-npy"})
        assert np.load(io.BytesIO(await fetched.read())).shape == (1000, 9001)
        with await raw_request(against_server.port, f"GET {path}", "Accept: application/x-npy\r\n"):
            assert (await client.post("/classify", **request)).status == 429
            await asyncio.sleep(1.3)
            await submit(client, **request)

    against_server(scenario, served=api.AcousticModel(wide), result_bytes=2**26, client_seconds=1)


def test_stalled_uploads_and_silent_connections_are_bounded_and_ended(against_server):
    async def scenario(_):
        port, head = against_server.port, ("POST /classify", "Content-Length: 1000\r\n")
        uploads = [await raw_request(port, *head) for _ in range(5)]
        for upload in uploads:
            upload.sendall(bytes(900))
            await asyncio.sleep(0.01)
        silent = socket.create_connection(("127.0.0.1", port))
        await asyncio.sleep(0.05)
        late = socket.create_connection(("127.0.0.1", port))
        await asyncio.sleep(1.6)
        statuses = []
        for connection in (*uploads, silent, late):
            with connection:
                statuses.append(connection.recv(12, socket.MSG_DONTWAIT)[9:])
        assert statuses == [b"408"] * 4 + [b"429", b"", b"503"]

    against_server(scenario, body_bytes=1000, connections=6, client_seconds=1)


def test_work_whose_client_has_left_is_let_go_or_stopped(model):
    began, ended = threading.Event(), []

    def running(is_unwanted):
        began.set()
        ended.append(is_unwanted.wait(20))

    async def scenario():
        jobs = Jobs(model.scorer, api.ServerLimits(transcriptions=1))
        upload = np.zeros(9)
        kept = weakref.ref(upload)
        first = asyncio.create_task(jobs.run(running))
        second = asyncio.create_task(jobs.run(lambda _, upload=upload: ended.append(upload)))
        del upload
        await asyncio.to_thread(began.wait)
        second.cancel()
        await asyncio.wait([second])
        assert (kept(), jobs.waiting) == (None, 1)
        first.cancel()
        await asyncio.wait([first])
        jobs.close()

    asyncio.run(scenario())
    assert ended == [True]
