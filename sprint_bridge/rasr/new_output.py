"""A segment order for RASR that changes nothing, but refuses to write into an existing output.

A cache node that has a segment does not run its input, so a second run would keep the first
one's results. The order is the only hook that every tool calls before it writes.
"""

import os
from typing import Any

from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import printable
from sprint_bridge.util.text import file_name


def getSegmentList(segmentList: list[str], config: str, **_: Any) -> list[str]:  # noqa: N802, N803
    if os.path.exists(file_name(config)):
        raise ConfigError(
            f"{printable(config)} exists, and RASR would keep its old results. Remove it, or name "
            "a new one."
        )
    return segmentList
