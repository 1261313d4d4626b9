"""Files and arrays to samples, pauses, and the front ends that make features of samples."""

# `front_end_from` knows the imported kinds.
from sprint_bridge.audio import log_mel, waveform, whisper_mel  # noqa: F401
