"""Writes RASR configs from the templates in rasr_configs/."""
