"""RASR as our child process: its datasets, automata and lattice criteria."""
