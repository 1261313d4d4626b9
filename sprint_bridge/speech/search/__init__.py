"""From costs to words: the topologies, forced alignment, the beam search and its scales."""
