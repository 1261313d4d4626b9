"""Config files and option strings to checked settings."""
