"""The server's HTTP and JSON-RPC routes. docs/server.md describes them."""

import hmac
import io
import json
import math
from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np
from aiohttp import web

from sprint_bridge.arrays import Array
from sprint_bridge.data.segment import Segment
from sprint_bridge.scoring.scorer import Scorer
from sprint_bridge.tasks.jobs import Jobs, Refusal, ServerLimits
from sprint_bridge.tasks.labels import best_labels, label_names
from sprint_bridge.tasks.serving import is_loopback

_NPY = "application/x-npy"
_LONGEST_WAIT_SECONDS, _LONGEST_NAME, _LONGEST_RPC_BATCH = 60.0, 4096, 32
_PARSE_ERROR, _INVALID_REQUEST, _NO_METHOD, _INVALID_PARAMS, _REFUSED = (
    -32700,
    -32600,
    -32601,
    -32602,
    -32000,
)


def make_app(scorer: Scorer, limits: ServerLimits, token: str | None) -> web.Application:
    routes = _Routes(scorer, Jobs(scorer, limits))

    @web.middleware
    async def guard(
        request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        try:
            _authorise(request, token)
            if (request.content_length or 0) > limits.body_bytes:
                raise Refusal(413, f"The body is over the limit of {limits.body_bytes} bytes.")
            return await handler(request)
        except (Refusal, web.HTTPException) as refusal:
            headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
            status = refusal.status
            return web.json_response(
                {"error": str(refusal)}, status=status, headers=headers.get(status)
            )

    async def close(_: web.Application) -> None:
        routes.jobs.close()

    app = web.Application(client_max_size=limits.body_bytes, middlewares=[guard])
    app.add_routes([web.post("/classify", routes.classify), web.get("/result/{id}", routes.result)])
    app.add_routes([web.get("/health", routes.health), web.post("/rpc", routes.rpc)])
    app.on_cleanup.append(close)
    return app


def _authorise(request: web.Request, token: str | None) -> None:
    if token is None:
        # A web page could otherwise reach a loopback server through the user's browser.
        host = request.host.rpartition(":")[0] or request.host
        if not is_loopback(host) or "Origin" in request.headers:
            raise Refusal(403, "Without a token, only programs on this machine are served.")
    elif request.path != "/health":
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {token}".encode()):
            raise Refusal(401, "Send the token as `Authorization: Bearer TOKEN`.")


class _Routes:
    def __init__(self, scorer: Scorer, jobs: Jobs) -> None:
        self._scorer, self.jobs, self._labels = scorer, jobs, label_names(scorer)

    async def health(self, _: web.Request) -> web.Response:
        graph = self._scorer.graph
        sizes = {
            "input_dim": graph.input_dim // graph.frontend.window,
            "output_dim": len(self._labels),
        }
        return web.json_response({"status": "ok", "waiting": self.jobs.waiting, **sizes})

    async def classify(self, request: web.Request) -> web.Response:
        body = await request.read()
        if body.startswith(b"\x93NUMPY"):
            answer = self._submit(_from_npy(body), request.query.get("name"))
        elif isinstance(fields := _from_json(body), dict):
            answer = self._submit(fields.get("data"), fields.get("name"))
        else:
            raise Refusal(400, 'The body must be {"data": [[...], ...]} or a .npy file.')
        return web.json_response(answer, status=202)

    async def result(self, request: web.Request) -> web.Response:
        key = request.match_info["id"]
        name, outputs = await self.jobs.result(key, _seconds(request.query.get("wait", 0)))
        if outputs is None or _NPY not in request.headers.get("Accept", ""):
            status = 202 if outputs is None else 200
            return web.json_response(self._described(key, name, outputs), status=status)
        file = io.BytesIO()
        np.save(file, outputs)
        return web.Response(body=file.getvalue(), content_type=_NPY)

    async def rpc(self, request: web.Request) -> web.Response:
        try:
            calls = _from_json(await request.read())
        except Refusal as refusal:
            return web.json_response(_failure(None, _PARSE_ERROR, refusal))
        answer: Any
        if isinstance(calls, list) and 0 < len(calls) <= _LONGEST_RPC_BATCH:
            answer = [reply for call in calls if (reply := await self._call(call))]
        else:
            answer = await self._call(calls)
        return web.json_response(answer) if answer else web.Response(status=204)

    async def _call(self, call: Any) -> dict[str, Any] | None:
        if not isinstance(call, dict) or not isinstance(call.get("method"), str):
            return _failure(None, _INVALID_REQUEST, Refusal(400, "A call needs a `method`."))
        key, method, given = call.get("id"), call["method"], call.get("params", {})
        names = {"classify": ("data", "name"), "result": ("id", "wait")}.get(method, ())
        given = dict(zip(names, given, strict=False)) if isinstance(given, list) else given
        try:
            if not names or not isinstance(given, dict):
                raise Refusal(
                    400, "Call `classify` with data and name, or `result` with id and wait."
                )
            if method == "classify":
                result = self._submit(given.get("data"), given.get("name"))
            else:
                job = str(given.get("id"))
                result = self._described(
                    job, *await self.jobs.result(job, _seconds(given.get("wait", 0)))
                )
            answer = {"jsonrpc": "2.0", "id": key, "result": result}
        except Refusal as refusal:
            code = _INVALID_PARAMS if refusal.status == 400 else _REFUSED
            answer = _failure(key, code if names else _NO_METHOD, refusal)
        return answer if "id" in call else None

    def _submit(self, data: Any, name: Any) -> dict[str, Any]:
        try:
            is_numeric = isinstance(data, np.ndarray) or all(
                type(value) in (int, float) for frame in data for value in frame
            )
            features = np.asarray(data) if is_numeric else None
        except (ValueError, TypeError):
            features = None
        if features is None or features.ndim != 2 or features.dtype.kind not in "fiu":
            raise Refusal(400, "`data` must be numbers [time, dimension].")
        if name is not None and not (isinstance(name, str) and len(name) <= _LONGEST_NAME):
            raise Refusal(400, f"`name` must be text of at most {_LONGEST_NAME} characters.")
        return {"id": self.jobs.submit(Segment(name, features))}

    def _described(self, key: str, name: str | None, outputs: Array | None) -> dict[str, Any]:
        if outputs is None:
            return {"id": key, "name": name, "status": "waiting"}
        labels = [self._labels[label] for label in best_labels(self._scorer, outputs)]
        return {
            "id": key,
            "name": name,
            "status": "done",
            "labels": labels,
            "outputs": outputs.tolist(),
        }


def _failure(key: Any, code: int, refusal: Refusal) -> dict[str, Any]:
    error = {"code": code, "message": str(refusal), "data": {"status": refusal.status}}
    return {"jsonrpc": "2.0", "id": key, "error": error}


def _seconds(given: Any) -> float:
    try:
        if float(given) >= 0:
            return min(float(given), _LONGEST_WAIT_SECONDS)
    except (TypeError, ValueError, OverflowError):
        pass
    raise Refusal(400, "`wait` must be a number of seconds.")


def _from_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is neither JSON nor a .npy file: {error}.") from None


def _from_npy(body: bytes) -> Array:
    """Believes the header's shape only as far as the body bears it out, and never unpickles."""
    file, formats = io.BytesIO(body), np.lib.format
    try:
        is_first = formats.read_magic(file) == (1, 0)
        read_header = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        values = np.frombuffer(body, dtype, math.prod(shape), file.tell())
        return values.reshape(shape, order="F" if is_fortran else "C")
    except Exception as error:  # NumPy's header parser raises many kinds.
        raise Refusal(400, f"The .npy body cannot be read: {error}.") from None
