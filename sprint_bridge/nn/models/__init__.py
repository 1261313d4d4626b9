"""Work on a whole model: checking its config, describing, averaging and exporting it."""
