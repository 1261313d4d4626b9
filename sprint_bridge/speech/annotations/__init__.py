"""Files of timed words: CTM, subtitles and TextGrids."""
