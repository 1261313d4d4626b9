"""What all packages use: errors, the log, limits, text files, atomic writing and processes."""
