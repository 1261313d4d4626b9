"""JSON-RPC 2.0's calls and errors."""

import json
from dataclasses import dataclass
from typing import Any

from sprint_bridge.server.bodies import as_seconds, as_segment
from sprint_bridge.server.jobs import Jobs
from sprint_bridge.server.limits import MAX_NAME_LENGTH, Refusal

PARSE_ERROR = -32700
_INVALID_REQUEST = -32600
_NO_METHOD = -32601
_INVALID_PARAMS = -32602
_REFUSED = -32000
_PARAMETERS = {"classify": ("data", "name"), "result": ("id", "wait")}


@dataclass(frozen=True)
class ResultCall:
    """A call of `result`, which is answered when its turn comes."""

    call_id: Any
    key: str
    wait_seconds: float


def begin(call: Any, jobs: Jobs) -> bytes | ResultCall | None:
    """Does all that needs no waiting. Returns the answer, what is left, or None for no answer."""
    call_id = call.get("id") if isinstance(call, dict) else None
    has_plain_id = (
        isinstance(call_id, str | int | float | None) and len(str(call_id)) <= MAX_NAME_LENGTH
    )
    if not isinstance(call, dict) or not isinstance(call.get("method"), str) or not has_plain_id:
        refusal = Refusal(400, "A call needs a `method`, and its `id` must be short.")
        return failure(None, refusal, _INVALID_REQUEST)
    names = _PARAMETERS.get(call["method"], ())
    given = call.get("params", {})
    given = dict(zip(names, given, strict=False)) if isinstance(given, list) else given
    answer: bytes | ResultCall
    try:
        if not names or not isinstance(given, dict):
            raise Refusal(400, "Call `classify` with data and name, or `result` with id and wait.")
        if call["method"] == "classify":
            key = jobs.submit(as_segment(given.get("data"), given.get("name")))
            answer = json.dumps({"jsonrpc": "2.0", "id": call_id, "result": {"id": key}}).encode()
        else:
            key = str(given.get("id"))[:MAX_NAME_LENGTH]
            answer = ResultCall(call_id, key, as_seconds(given.get("wait", 0)))
    except Refusal as refusal:
        answer = failure(call_id, refusal, None if names else _NO_METHOD)
    return answer if "id" in call else None


def failure(call_id: Any, refusal: Refusal, code: int | None = None) -> bytes:
    code = code or (_INVALID_PARAMS if refusal.status == 400 else _REFUSED)
    error = {"code": code, "message": str(refusal), "data": {"status": refusal.status}}
    return json.dumps({"jsonrpc": "2.0", "id": call_id, "error": error}).encode()
