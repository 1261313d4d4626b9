"""The work behind each command, as functions. `sprint_bridge.api` lists the public ones."""
