"""A form with an audio file, parsed while it arrives. It knows no sockets."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from python_multipart.multipart import MultipartParser, parse_options_header

from sprint_bridge.server.limits import MAX_FORM_FIELDS, MAX_FORM_TEXT_BYTES, Refusal
from sprint_bridge.speech.audio.decoding import AudioContent

_NO_FORM = "The body must be multipart/form-data, with the audio as `file`."


class AudioForm:
    """The text fields, and `file` in memory or in a temporary file that has no name to leave.

    The event loop writes and closes it, and another thread reads the audio.
    """

    def __init__(self, content_type: str) -> None:
        kind, options = parse_options_header(content_type.encode(errors="replace"))
        if kind.lower() != b"multipart/form-data" or b"boundary" not in options:
            raise Refusal(400, _NO_FORM)
        self.fields: dict[str, list[str]] = {}
        self.size = 0
        self._file = tempfile.SpooledTemporaryFile()  # noqa: SIM115 - `close` does it
        self._lock = threading.Lock()
        self._is_on_disk = self._has_audio = False
        self._parts = self._text_bytes = 0
        self._header = bytearray()
        self._name = ""
        self._text = bytearray()
        with _refusing():
            self._parser = MultipartParser(
                options[b"boundary"],
                {
                    "on_part_begin": self._begin_part,
                    "on_header_field": self._add_to_header,
                    "on_header_value": self._add_to_header,
                    "on_header_end": self._end_header,
                    "on_part_data": self._add_to_part,
                    "on_part_end": self._end_part,
                },
            )

    def write(self, block: bytes, to_disk: bool) -> None:
        self.size += len(block)
        with _refusing():
            if to_disk:
                self._file.rollover()
                self._is_on_disk = True
            self._parser.write(block)

    def finish(self) -> None:
        if not self._has_audio:
            raise Refusal(400, _NO_FORM)
        with _refusing():
            self._file.flush()

    def close(self) -> None:
        with self._lock, contextlib.suppress(OSError):  # A full disk fails the last write again.
            self._file.close()

    @contextlib.contextmanager
    def audio(self) -> Iterator[AudioContent]:
        """Lends the file's content. It stays readable even if the form is closed meanwhile."""
        with contextlib.ExitStack() as stack:
            with self._lock:
                if self._file.closed:
                    raise Refusal(408, "The client has left.")
                self._file.seek(0)
                if self._is_on_disk:
                    stack.callback(os.close, descriptor := os.dup(self._file.fileno()))
                    content: AudioContent = Path(f"/dev/fd/{descriptor}")
                else:
                    content = self._file.read()
            yield content

    def _begin_part(self) -> None:
        self._parts += 1
        if self._parts > MAX_FORM_FIELDS:
            raise Refusal(413, f"The form has more than the limit of {MAX_FORM_FIELDS} fields.")
        self._name, self._text = "", bytearray()

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += self._counted(data[start:end])

    def _end_header(self) -> None:
        header, self._header = bytes(self._header), bytearray()
        if header.lower().startswith(b"content-disposition"):
            self._name = parse_options_header(header)[1].get(b"name", b"").decode(errors="replace")
            if self._name == "file" and self._has_audio:
                raise Refusal(400, "The form has more than one `file`. Send one a request.")

    def _add_to_part(self, data: bytes, start: int, end: int) -> None:
        if self._name == "file":
            self._file.write(data[start:end])
        else:
            self._text += self._counted(data[start:end])

    def _end_part(self) -> None:
        if self._name == "file":
            self._has_audio = True
        else:
            values = self.fields.setdefault(self._name.removesuffix("[]"), [])
            values.append(self._text.decode(errors="replace"))

    def _counted(self, text: bytes) -> bytes:
        self._text_bytes += len(text)
        if self._text_bytes > MAX_FORM_TEXT_BYTES:
            raise Refusal(
                413, f"All but the form's `file` is over the limit of {MAX_FORM_TEXT_BYTES} bytes."
            )
        return text


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Refusal(400, f"The form cannot be read: {error}.") from None
    except OSError as error:
        raise Refusal(
            507, f"The server cannot store the upload ({error.strerror}). Change its TMPDIR."
        ) from None
