"""Features to log posteriors to costs, for RASR, the commands and the server alike."""
