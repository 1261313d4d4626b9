"""Utterances from Kaldi folders, Bliss corpora and audio files, and their checks."""
