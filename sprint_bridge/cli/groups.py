"""The headings under which `--help` lists commands and flags, in the order of their creation."""

from cyclopts import Group

# Commands. docs/commands.md has the same sections.
START = Group.create_ordered("Getting started")
SPEECH = Group.create_ordered("Speech recognition and forced alignment")
RASR = Group.create_ordered("Training and decoding with RASR")
MODELS = Group.create_ordered("Working with an acoustic model")

# Flags. Those without a group come first.
MODEL = Group.create_ordered("Acoustic model")
DATA = Group.create_ordered("Data")
LANGUAGE = Group.create_ordered("Lexicon and language model")
SEARCH = Group.create_ordered("Search")
ONNX = Group.create_ordered("For an ONNX file")
OUTPUT = Group.create_ordered("Output")
LIMITS = Group.create_ordered("Limits")
COMPUTING = Group.create_ordered("Computing")
SLURM = Group.create_ordered("On a SLURM cluster")
