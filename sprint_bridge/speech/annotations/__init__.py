"""Files of timed words: CTM, ELAN, subtitles and TextGrids."""
