"""From audio to a recogniser, in stages that a rerun can skip."""
