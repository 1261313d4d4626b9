"""Word error rates (WER): of a system on some data, and between two files."""
