"""Chooses the tiers that hold what is said. A translation must never pass for it."""

import itertools
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from sprint_bridge.speech.annotations.tiers import RECOGNISED, Tier
from sprint_bridge.util.typography import plain

# Names of other tiers: Toolbox's and FLEx's, and those of the usual languages of translation.
_OTHER_CONTENT = re.compile(
    r"transl|tradu|[üu]bersetz|перевод|翻译|glos|comment|gestur|"
    r"(?<![^\W\d_])(ft[a-z]?|fte?n|tl|gls|ge|lit|mb|ps|pos|ref|segnum|nt|notes?|noises?|events?|"
    r"free|phones?|phonemes?|syllables?|en|eng|english|french|français|spanish|español|"
    r"portuguese|português|russian|german|deutsch|indonesian)(?![^\W\d_])",
    re.IGNORECASE,
)
# Of the time of the shorter tier. Speakers mostly take turns; a translation covers its original.
_MAX_OVERLAP_SHARE = 0.5
_SHOWN_CHARACTERS = 40


class TierChoiceError(Exception):
    """Says why the user must choose."""


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == one or fnmatchcase(plain(name), plain(one)) for one in patterns)


def is_machine_made(tiers: Sequence[Tier]) -> bool:
    """Whether all text is in tiers such as `transcribe` and `align` write."""
    filled = [tier for tier in tiers if tier.annotated]
    return bool(filled) and all(tier.generated_kind for tier in filled)


def chosen_tiers(tiers: Sequence[Tier], patterns: Sequence[str]) -> list[Tier]:
    """Returns those that match, or without patterns all, if each is plainly one speaker's."""
    tiers = [tier for tier in tiers if not tier.is_points]
    if not patterns:
        filled = _without_added([tier for tier in tiers if tier.annotated])
        if not _are_speakers(filled):
            raise TierChoiceError("Files in which it is not plain which tiers hold the speech")
        return filled
    chosen = _without_added([tier for tier in tiers if matches(tier.name, patterns)])
    if not chosen and any(tier.annotated for tier in tiers):
        raise TierChoiceError("Files without a tier that --tier matches")
    if any(itertools.starmap(_annotate_same_speech, itertools.combinations(chosen, 2))):
        raise TierChoiceError("Files in which --tier matches several tiers for the same speech")
    return chosen


def described(tier: Tier) -> str:
    """Returns its name with a line of its text."""
    texts = [" ".join(one.text.split()) for one in tier.annotated[:10]]
    text = max(texts, key=len, default="")
    shown = text[:_SHOWN_CHARACTERS] + "..." * (len(text) > _SHOWN_CHARACTERS)
    return f"`{tier.name}` ({f'“{shown}”' if text else 'empty'})"


def _without_added(tiers: Sequence[Tier]) -> list[Tier]:
    """Leaves out the words and phones that were added beside a speaker's own tier."""
    own = [tier for tier in tiers if tier.generated_kind in (None, RECOGNISED)]
    speakers = {tier.speaker for tier in own}
    return [tier for tier in tiers if tier in own or tier.speaker not in speakers]


def _are_speakers(tiers: Sequence[Tier]) -> bool:
    return (
        not any(tier.is_dependent or _OTHER_CONTENT.search(_role(tier)) for tier in tiers)
        and len({(tier.linguistic_type, _role(tier) * ("@" in tier.name)) for tier in tiers}) <= 1
        and len({tier.speaker for tier in tiers}) == len(tiers)
        and not any(itertools.starmap(_overlap_much, itertools.combinations(tiers, 2)))
    )


def _role(tier: Tier) -> str:
    return f"{tier.name.partition('@')[0]} {tier.linguistic_type}"


def _annotate_same_speech(one: Tier, other: Tier) -> bool:
    if one.speaker == other.speaker:
        return _overlap_much(one, other)
    ones, others = ({interval[:2] for interval in tier.annotated} for tier in (one, other))
    return len(ones & others) > _MAX_OVERLAP_SHARE * max(min(len(ones), len(others)), 2)


def _overlap_much(one: Tier, other: Tier) -> bool:
    seconds = [sum(end - start for start, end, _ in tier.annotated) for tier in (one, other)]
    shared = reached = 0.0
    for start, end, _ in sorted([*one.annotated, *other.annotated]):
        shared += max(min(end, reached) - start, 0)
        reached = max(reached, end)
    return shared > _MAX_OVERLAP_SHARE * min(seconds)
