"""Spelling and markers, the lexicon, and the n-gram model."""
