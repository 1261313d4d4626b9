"""The work of `transcribe` and `align`, which is too slow to import for every command."""
