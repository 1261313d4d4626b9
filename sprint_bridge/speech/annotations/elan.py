"""ELAN's .eaf files.

They are read as XML. pympi's reader fails on a file without a schema's address, and its writer
drops an annotation's links to vocabularies, so that a copy would not be whole.
"""

import itertools
import mimetypes
import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sprint_bridge.speech.annotations.tiers import Interval, Tier, in_a_row
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.text import read_xml

_SCHEMA = {
    "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation": (
        "http://www.mpi.nl/tools/elan/EAFv3.0.xsd"
    )
}
_ADDED_TYPE = "sprint-bridge"


class ElanFile:
    """A document, with times in seconds from the start of one of its media files."""

    def __init__(self, root: Element, audio: Path) -> None:
        self._root = root
        self._origin_ms = 0
        for media in root.iterfind("HEADER/MEDIA_DESCRIPTOR"):
            if unquote(media.get("MEDIA_URL", "")).replace("\\", "/").endswith(f"/{audio.name}"):
                self._origin_ms = int(media.get("TIME_ORIGIN", 0))

    @classmethod
    def read(cls, path: Path, audio: Path) -> "ElanFile":
        root = read_xml(path, "ELAN file")
        if root.tag != "ANNOTATION_DOCUMENT":
            raise DataError(f"{path} is XML, but no ELAN file.")
        return cls(root, audio)

    @classmethod
    def new(cls, audio: Path) -> "ElanFile":
        """Its relative path to the audio starts in the working folder."""
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        root = Element("ANNOTATION_DOCUMENT", _SCHEMA, AUTHOR="", DATE=now, FORMAT="3.0")
        root.set("VERSION", "3.0")
        header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
        SubElement(
            header,
            "MEDIA_DESCRIPTOR",
            MEDIA_URL=audio.absolute().as_uri(),
            MIME_TYPE=mimetypes.guess_type(audio)[0] or "unknown",
            RELATIVE_MEDIA_URL=os.path.relpath(audio),
        )
        SubElement(root, "TIME_ORDER")
        return cls(root, audio)

    def lines_with(self, tiers: Sequence[Tier], old_folder: Path, folder: Path) -> list[str]:
        """Adds the tiers, and returns the file as it is to be in `folder`."""
        root = self._root
        for media in root.iterfind("HEADER/*[@RELATIVE_MEDIA_URL]"):
            moved = os.path.relpath(old_folder / media.attrib["RELATIVE_MEDIA_URL"], folder)
            media.set("RELATIVE_MEDIA_URL", moved if moved.startswith("../") else f"./{moved}")
        slots = self._unused_names("TIME_ORDER/TIME_SLOT", "TIME_SLOT_ID", "ts")
        names = self._unused_names("TIER/ANNOTATION/*", "ANNOTATION_ID", "a")
        added = [self._tier(tier, slots, names) for tier in tiers]
        if root.find(f"LINGUISTIC_TYPE[@LINGUISTIC_TYPE_ID='{_ADDED_TYPE}']") is None:
            kind = {"LINGUISTIC_TYPE_ID": _ADDED_TYPE, "TIME_ALIGNABLE": "true"}
            added.append(Element("LINGUISTIC_TYPE", kind, GRAPHIC_REFERENCES="false"))
        end = max(at for at, part in enumerate(root, 1) if part.tag in ("TIME_ORDER", "TIER"))
        root[end:end] = added
        for counter in root.iterfind("HEADER/PROPERTY[@NAME='lastUsedAnnotationId']"):
            counter.text = str(int(next(names)[1:]) - 1)
        indent(root, "    ")
        return ['<?xml version="1.0" encoding="UTF-8"?>', *tostring(root, "unicode").split("\n")]

    def _unused_names(self, path: str, key: str, prefix: str) -> Iterator[str]:
        used = (one.get(key, "").removeprefix(prefix) for one in self._root.iterfind(path))
        last = max((int(number) for number in used if number.isdecimal()), default=0)
        return (f"{prefix}{number}" for number in itertools.count(last + 1))

    def _tier(self, tier: Tier, slots: Iterator[str], names: Iterator[str]) -> Element:
        """ELAN has no points, so each becomes an annotation of a millisecond."""
        if (order := self._root.find("TIME_ORDER")) is None:
            raise DataError("The ELAN file is damaged: it lacks its TIME_ORDER.")
        element = Element("TIER", TIER_ID=tier.name, LINGUISTIC_TYPE_REF=_ADDED_TYPE)
        element.attrib |= {"PARTICIPANT": tier.participant} if tier.participant else {}
        for start, end, text in in_a_row(tier.annotated):
            outer = SubElement(element, "ANNOTATION")
            annotation = SubElement(outer, "ALIGNABLE_ANNOTATION", ANNOTATION_ID=next(names))
            for side, time in enumerate((start, end), 1):
                value = str(max(round(1000 * time) - self._origin_ms, 0))
                slot = SubElement(order, "TIME_SLOT", TIME_SLOT_ID=next(slots), TIME_VALUE=value)
                annotation.set(f"TIME_SLOT_REF{side}", slot.attrib["TIME_SLOT_ID"])
            SubElement(annotation, "ANNOTATION_VALUE").text = text
        return element

    def tiers(self) -> list[Tier]:
        """Raises KeyError or ValueError if references lead nowhere, or times are no numbers."""
        times = {
            slot.attrib["TIME_SLOT_ID"]: (int(slot.attrib["TIME_VALUE"]) + self._origin_ms) / 1000
            for slot in self._root.iterfind("TIME_ORDER/TIME_SLOT[@TIME_VALUE]")
        }
        annotations = self._root.iterfind("TIER/ANNOTATION/*")
        by_id = {one.attrib["ANNOTATION_ID"]: one for one in annotations}
        return [
            Tier(
                name=tier.attrib["TIER_ID"],
                intervals=sorted(_intervals(tier, by_id, times)),
                participant=tier.get("PARTICIPANT", ""),
                linguistic_type=tier.get("LINGUISTIC_TYPE_REF", ""),
                is_dependent="PARENT_REF" in tier.attrib,
            )
            for tier in self._root.iterfind("TIER")
        ]


def _intervals(
    tier: Element, by_id: dict[str, Element], times: dict[str, float]
) -> Iterator[Interval]:
    """Annotations without times of their own, such as a phrase's words, are joined."""
    spans: dict[str, tuple[str, list[str]]] = {}
    for annotation in tier.iterfind("ANNOTATION/*"):
        timed = _timed_ancestor(annotation, by_id).attrib
        _, texts = spans.setdefault(timed["TIME_SLOT_REF1"], (timed["TIME_SLOT_REF2"], []))
        texts.append(annotation.findtext("ANNOTATION_VALUE", ""))
        if spans[timed["TIME_SLOT_REF1"]][0] != timed["TIME_SLOT_REF2"]:
            raise ValueError(f"annotations of the tier {tier.get('TIER_ID')!r} overlap")
    for start in [slot for slot in spans if slot in times]:
        end, texts = spans.pop(start)
        while end not in times and end in spans:
            end, more = spans.pop(end)
            texts += more
        if end in times:
            yield Interval(times[start], times[end], " ".join(texts))


def _timed_ancestor(annotation: Element, by_id: dict[str, Element]) -> Element:
    seen = set()
    while parent := annotation.get("ANNOTATION_REF"):
        if parent in seen:
            raise ValueError(f"the annotation {parent} depends on itself")
        seen.add(parent)
        annotation = by_id[parent]
    return annotation


def read_elan(path: Path, audio: Path) -> list[Tier]:
    try:
        return ElanFile.read(path, audio).tiers()
    except (KeyError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"The ELAN file {path} is damaged: {reason}.") from error
