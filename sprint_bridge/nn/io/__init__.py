"""The files of models and data: checkpoints, HDF, priors, and those of RASR."""
