"""From audio to a recogniser, by RASR's tools and our tasks."""
