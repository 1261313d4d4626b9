"""The server's HTTP routes. docs/server.md describes them."""

import functools
import itertools
import json
from collections.abc import Iterator

from aiohttp import web

from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.server import bodies, rpc
from sprint_bridge.server.clients import Download, Uploads
from sprint_bridge.server.jobs import Jobs, Result
from sprint_bridge.server.limits import MAX_RPC_BATCH, Refusal, ServerLimits
from sprint_bridge.server.live_sockets import LiveSockets
from sprint_bridge.server.transcriptions import transcription
from sprint_bridge.server.vosk import Conversation
from sprint_bridge.speech.recognition.recogniser import Recogniser

LIVE_PATH = "/"
_NPY = "application/x-npy"
_JSON = "application/json; charset=utf-8"


class Routes:
    """Answers the requests that the application has let through."""

    def __init__(
        self, model: AcousticModel, jobs: Jobs, sockets: LiveSockets, limits: ServerLimits
    ) -> None:
        self._model = model
        self._jobs = jobs
        self._sockets = sockets
        self._limits = limits
        self._uploads = Uploads(limits)
        is_system = model.source.system and model.scorer.gives_posteriors
        self._recogniser = Recogniser(model) if is_system else None

    def table(self) -> list[web.RouteDef]:
        return [
            web.get(LIVE_PATH, self._listen),
            web.get("/health", self._health),
            web.post("/classify", self._classify),
            web.get("/result/{id}", self._result),
            web.post("/rpc", self._rpc),
            web.post("/v1/audio/transcriptions", self._transcribe),
        ]

    async def _health(self, _: web.Request) -> web.Response:
        sizes = {"input_dim": self._model.input_dim, "output_dim": self._model.classes}
        return web.json_response({"status": "ok", "waiting": self._jobs.waiting, **sizes})

    async def _classify(self, request: web.Request) -> web.Response:
        body = await self._uploads.receive(request)
        if body.startswith(b"\x93NUMPY"):
            segment = bodies.as_segment(bodies.from_npy(body), request.query.get("name"))
        elif isinstance(fields := bodies.from_json(body, self._limits.frames), dict):
            segment = bodies.as_segment(fields.get("data"), fields.get("name"))
        else:
            raise Refusal(400, 'The body must be {"data": [[...], ...]} or a .npy file.')
        return web.json_response({"id": self._jobs.submit(segment)}, status=202)

    async def _listen(self, request: web.Request) -> web.StreamResponse:
        return await self._sockets.serve(request, Conversation(self._system_recogniser()))

    def _system_recogniser(self) -> Recogniser:
        if self._recogniser is None:
            raise Refusal(
                404, "Transcription needs a system, but this server was started with a model."
            )
        return self._recogniser

    async def _transcribe(self, request: web.Request) -> web.StreamResponse:
        recogniser = self._system_recogniser()
        async with self._uploads.audio_form(request) as form:
            work = functools.partial(transcription, recogniser, form, self._limits)
            done = await self._jobs.run(work)
        download = Download(request, f"{done.content_type}; charset=utf-8", self._limits)
        await download.send([done.text.encode()])
        return download.response

    async def _result(self, request: web.Request) -> web.StreamResponse:
        wait_seconds = bodies.as_seconds(request.query.get("wait", 0))
        async with self._jobs.delivering(request.match_info["id"], wait_seconds) as result:
            if result.outputs is not None and _NPY in request.headers.get("Accept", ""):
                download = Download(request, _NPY, self._limits)
                header = bodies.npy_header(result.outputs)
                download.response.content_length = len(header) + result.outputs.nbytes
                pieces = itertools.chain([header], bodies.npy_rows(result.outputs))
            else:
                download = Download(request, _JSON, self._limits)
                download.response.set_status(202 if result.outputs is None else 200)
                pieces = itertools.chain(self._described(result))
            await download.send([] if request.method == "HEAD" else pieces)
        return download.response

    async def _rpc(self, request: web.Request) -> web.StreamResponse:
        answers, is_batch = self._begin_calls(await self._uploads.receive(request))
        if not answers:
            return web.Response(status=204)
        download = Download(request, _JSON, self._limits)
        for index, answer in enumerate(answers):
            if is_batch:
                await download.send([b", " if index else b"["])
            if isinstance(answer, rpc.ResultCall):
                await self._answer_result(answer, download)
            else:
                await download.send([answer])
        if is_batch:
            await download.send([b"]"])
        return download.response

    def _begin_calls(self, body: bytearray) -> tuple[list[bytes | rpc.ResultCall], bool]:
        """Also returns whether they are a batch. The parsed body is gone before anything waits."""
        try:
            calls = bodies.from_json(body, self._limits.frames)
        except Refusal as refusal:
            return [rpc.failure(None, refusal, rpc.PARSE_ERROR)], False
        is_batch = isinstance(calls, list) and 0 < len(calls) <= MAX_RPC_BATCH
        answers = (rpc.begin(call, self._jobs) for call in (calls if is_batch else [calls]))
        return [answer for answer in answers if answer], is_batch

    async def _answer_result(self, call: rpc.ResultCall, download: Download) -> None:
        try:
            async with self._jobs.delivering(call.key, call.wait_seconds) as result:
                start = bodies.open_object({"jsonrpc": "2.0", "id": call.call_id}, "result")
                await download.send(itertools.chain([start], self._described(result), [b"}"]))
        except Refusal as refusal:
            await download.send([rpc.failure(call.call_id, refusal)])

    def _described(self, result: Result) -> Iterator[bytes]:
        named = {"id": result.key, "name": result.name}
        if result.outputs is None:
            yield json.dumps(named | {"status": "waiting"}).encode()
            return
        labels = [self._model.labels[best] for best in self._model.best_classes(result.outputs)]
        yield bodies.open_object({**named, "status": "done", "labels": labels}, "outputs")
        yield from bodies.json_rows(result.outputs)
        yield b"}"
