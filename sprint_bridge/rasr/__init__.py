"""RASR from outside: the replay host, child processes, and config templates."""
