"""Files and arrays to samples, pauses, and the front ends that make features of samples."""

from sprint_bridge.audio import log_mel  # noqa: F401 - `front_end_from` knows the imported kinds
