"""The `sprint-bridge` command: arguments in, calls of the API, text out."""
