"""Makes a shipped flow append further caches to each frame of its features."""

from collections.abc import Mapping
from xml.etree import ElementTree

_FEATURES = "features"  # the node that reads them
_JOINED = "joined"
# One vector for the segment is repeated. One for each frame only takes over the frame's times.
_REPEATING = {"filter": "signal-repeating-frame-prediction", "sync-end-times": "true"}
_BY_FRAME = {"filter": "timestamp-copy"}


def with_appended_caches(content: bytes, is_by_segment: Mapping[str, bool]) -> bytes:
    """`is_by_segment` has the name of each new cache node, in the order of appending."""
    flow = ElementTree.fromstring(content)
    readers = flow.findall(f"link[@from='{_FEATURES}']")
    nodes = [{"name": _JOINED, "filter": "generic-vector-f32-concat"}]
    links = []
    parts = []
    features = _FEATURES
    for cache, is_one_vector in is_by_segment.items():
        timed = f"{cache}-timed"
        nodes.append({"name": cache, "filter": "generic-cache", "id": "$(id)"})
        nodes.append({"name": timed, **(_REPEATING if is_one_vector else _BY_FRAME)})
        links += [(cache, timed), (features, f"{timed}:target")]
        features = f"{timed}:target"  # It passes them on.
        parts.append(timed)
    # RASR joins the parts in the order of their links.
    links += [(part, f"{_JOINED}:part-{index}") for index, part in enumerate([features, *parts])]
    for link in readers:
        flow.remove(link)
        links.append((_JOINED, link.attrib["to"]))
    flow.extend(ElementTree.Element("node", node) for node in nodes)
    flow.extend(ElementTree.Element("link", {"from": a, "to": b}) for a, b in links)
    ElementTree.indent(flow)
    return bytes(ElementTree.tostring(flow, "UTF-8", xml_declaration=True)) + b"\n"
