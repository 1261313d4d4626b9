"""The messages of Vosk's WebSocket protocol. It knows no sockets."""

import json
from dataclasses import dataclass, replace
from typing import Any

from sprint_bridge.server.limits import MAX_ALTERNATIVES, MAX_LIVE_SAMPLE_RATE, Refusal
from sprint_bridge.speech.audio.streams import MIN_RATE
from sprint_bridge.speech.recognition.live import LiveSession
from sprint_bridge.speech.recognition.recogniser import Recogniser
from sprint_bridge.speech.recognition.results import Transcript, joined


@dataclass(frozen=True)
class _Config:
    """What a client may choose before its audio. The defaults are those of Vosk's server."""

    sample_rate: int = 8000
    max_alternatives: int = 0
    phrase_list: list[str] | None = None
    hotwords: list[str] | None = None  # not in Vosk


class Conversation:
    """One client's session. Clients wait for one reply to each message but `config`."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._shared = self._recogniser = recogniser
        self._config = _Config()
        self._has_times = True
        self._session: LiveSession | None = None
        self._finals: list[Transcript] = []
        self._partial = ""
        self.has_ended = False

    def obey(self, text: str) -> str | None:
        """Takes a text message, and returns the reply if it has one."""
        try:
            message = json.loads(text)
        except (ValueError, RecursionError):
            message = None
        keys = message if isinstance(message, dict) else {}
        if isinstance(keys.get("config"), dict):
            self._configure(keys["config"])
            return None
        if not keys.get("eof") and not keys.get("reset"):
            raise Refusal(
                400, 'Text must be {"config": {...}}, {"eof": 1} or {"reset": 1}. Audio is binary.'
            )
        self.has_ended = bool(keys.get("eof"))
        session = self._opened()
        self._note(session.finish() if self.has_ended else session.flush())
        return self.reply()

    def hear(self, audio: bytes, partial: bool) -> None:
        """Takes a binary message, or a part of one."""
        session = self._opened()
        self._note(session.accept(audio, partial=partial))
        if session.rate * session.tracks > MAX_LIVE_SAMPLE_RATE:  # A WAV header may set them.
            raise Refusal(
                413, f"The audio is over the limit of {MAX_LIVE_SAMPLE_RATE} samples a second."
            )

    def reply(self) -> str:
        """Returns all final results since the last reply as one, or else the partial result."""
        finals, self._finals = self._finals, []
        fields = self._described(finals) if finals else {"partial": self._partial}
        return json.dumps(fields, ensure_ascii=False)

    def _configure(self, given: dict[str, Any]) -> None:
        if "model" in given:
            raise Refusal(400, "This server has one system. Leave `model` out.")
        ranges = {
            "sample_rate": range(MIN_RATE, MAX_LIVE_SAMPLE_RATE + 1),
            "max_alternatives": range(MAX_ALTERNATIVES + 1),
        }
        numbers: dict[str, Any] = {
            key: _number(key, given[key], ranges[key]) for key in ranges if key in given
        }
        lists: dict[str, Any] = {
            key: _list(key, given[key]) for key in ("phrase_list", "hotwords") if key in given
        }
        config = replace(self._config, **numbers, **lists)
        if self._session and config != self._config:
            raise Refusal(400, "Only `words` may change once audio has been sent.")
        self._recogniser = self._shared.with_words(
            hotwords=config.hotwords, phrases=config.phrase_list
        )
        self._config = config
        self._has_times = bool(given.get("words", self._has_times))

    def _opened(self) -> LiveSession:
        if self._session is None:
            config = self._config
            n_best = config.max_alternatives or 1
            self._session = self._recogniser.listen(rate=config.sample_rate, n_best=n_best)
        return self._session

    def _note(self, results: list[Transcript]) -> None:
        for result in results:
            self._partial = "" if result.final else result.text
            if result.final:
                self._finals.append(result)

    def _described(self, finals: list[Transcript]) -> dict[str, Any]:
        count = self._config.max_alternatives
        whole = joined(finals, count or 1)
        words = [
            {"conf": word.confidence, "end": word.end, "start": word.start, "word": word.text}
            for word in whole.timed_words
        ]
        times = {"result": words} if words and self._has_times else {}
        if not count:
            return {**times, "text": whole.text}
        ranked = zip(whole.n_best, whole.n_best_scores, strict=True)
        best, *others = ({"confidence": score, "text": text} for text, score in ranked)
        return {"alternatives": [best | times, *others]}


def _list(key: str, given: Any) -> Any:
    """To Vosk, an empty list is none."""
    if given and not isinstance(given, list):
        raise Refusal(400, f"`{key}` must be a list of texts.")
    return given or None


def _number(key: str, given: Any, allowed: range) -> int:
    """Clients also write 16000.0 and "16000"."""
    try:
        if (number := round(float(given))) in allowed:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise Refusal(400, f"`{key}` must be a number from {allowed[0]} to {allowed[-1]}.")
