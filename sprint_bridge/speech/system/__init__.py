"""A system as one value: opening and saving it, importing a model, and changing its words."""
