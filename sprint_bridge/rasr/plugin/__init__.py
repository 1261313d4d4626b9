"""RASR's conventions end here: keyword names, transposes, life cycle, thread and order."""
