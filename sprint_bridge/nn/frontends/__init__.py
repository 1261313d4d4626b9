"""The front ends, which make features of samples. A checkpoint stores its own."""

# `front_end_from` knows the imported kinds.
from sprint_bridge.nn.frontends import log_mel, waveform, whisper_mel  # noqa: F401
