"""What a build has learnt by decoding its audio, so that a rerun need not."""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.util.atomic import write_file

AUDIO_INDEX = "audio.json"


class Facts(NamedTuple):
    """Of a measured utterance."""

    end: float
    rate: int
    digest: str
    has_sound: bool


class AudioIndex:
    """Facts hold while their file's size and times do. Without a path, nothing is remembered."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._stored: dict[str, Facts] = {}
        self._used: dict[str, Facts] = {}
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
            stored = json.loads(path.read_bytes()) if path else {}
            self._stored = {key: Facts(*facts) for key, facts in stored.items()}

    def known(self, listed: Utterance) -> Facts | None:
        with contextlib.suppress(OSError, ValueError, KeyError):
            key = _key(listed)
            return self._used.setdefault(key, self._stored[key])
        return None

    def learn(self, listed: Utterance, measured: Utterance) -> Facts:
        """Reads all of its samples, as a header does not show that a file is damaged."""
        key = _key(listed)
        digest = hashlib.sha256()
        has_sound = False
        for samples in measured.blocks():
            digest.update(samples.tobytes())
            has_sound |= bool(samples.any())
        self._used[key] = Facts(measured.end, measured.rate, digest.hexdigest()[:32], has_sound)
        return self._used[key]

    def write(self) -> None:
        if self._path and self._used != self._stored:
            write_file(self._path, json.dumps(self._used).encode())


def _key(listed: Utterance) -> str:
    status = os.stat(listed.audio)
    file = (os.path.abspath(listed.audio), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return hashlib.sha256(
        repr((file, listed.start, listed.end, listed.track)).encode()
    ).hexdigest()[:32]
