"""From costs to words: the aligner, the beam search, their scales, and word errors."""
