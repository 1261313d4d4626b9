"""The HTTP server. Whatever clients do, its memory stays within `ServerLimits`."""
