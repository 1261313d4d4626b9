"""ELAN's .eaf files.

They are read as XML. pympi's reader fails on a file without a schema's address, and its writer
drops an annotation's links to vocabularies, so that a copy would not be whole.
"""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from sprint_bridge.speech.annotations.tiers import Interval, Tier
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.text import read_xml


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
