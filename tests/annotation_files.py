"""ELAN files and TextGrids as other programs write them."""

import pympi
from praatio import textgrid


def write_elan(path, tiers, translated=False):
    """`tiers` has (start, end, text) in seconds by names, whose part after `@` is a participant."""
    document = pympi.Eaf()
    document.add_linguistic_type("translation", "Symbolic_Association", timealignable=False)
    for name, intervals in tiers.items():
        speaker = name.partition("@")[2] or None
        document.add_tier(name, part=speaker)
        if translated:
            document.add_tier(f"ft@{speaker}", "translation", parent=name, part=speaker)
        for start, end, text in intervals:
            document.add_annotation(name, round(1000 * start), round(1000 * end), text)
            if translated:
                middle = round(500 * (start + end))
                document.add_ref_annotation(f"ft@{speaker}", name, middle, "autre chose")
    document.to_file(path)


def write_textgrid(path, tiers, form="long_textgrid", seconds=60):
    grid = textgrid.Textgrid()
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, intervals, 0, seconds))
    grid.save(str(path), form, includeBlankSpaces=True)
