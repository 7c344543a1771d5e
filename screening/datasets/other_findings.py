"""What a retina may show besides diabetic retinopathy, and the words that doctors use for it."""

import re

FINDINGS = {
    "drusen": r"drusen",
    "dry_degeneration": r"dry age-related",
    "wet_degeneration": r"wet age-related|choroidal neovascularization",
    "pathological_myopia": r"pathological myopia",
    "occlusion": r"occlusion",
    "detachment": r"detachment",
    "laser_scars": r"laser",
    "membrane": r"membrane",
    "myelinated_fibers": r"myelinated",
    "glaucoma": r"glaucoma",
    "hypertensive": r"hypertensive|white vessel|tortuosity|arteriosclerosis|vascular sheathing",
    "opacity": r"cataract|opacity|vitreous degeneration|asteroid",
    "variant": r"tessellated|peripapillary|optic discitis|nevus|pigment(?!osa)|spotted membranous",
}
"""By name, a pattern for its keywords."""

RARE = "rare"
"""Any other keyword, such as atrophy, a macular hole, a swollen disc or a coloboma."""

NAMED_IN_REPORTS = frozenset(
    {"wet_degeneration", "occlusion", "detachment", "laser_scars", "pathological_myopia"}
)
"""The plainly serious ones, on which the share that is not cleared is measured."""
SERIOUS = NAMED_IN_REPORTS | {"dry_degeneration", "membrane", RARE}
"""A grader would never pass these as normal."""
BORDERLINE = frozenset({"glaucoma", "hypertensive", "myelinated_fibers", "opacity", "variant"})
"""One grader would refer these, and another would not."""
LIKE_RETINOPATHY = frozenset({"wet_degeneration", "occlusion", "laser_scars", "hypertensive", RARE})
"""They bleed, or follow retinopathy. Beside them, no word of retinopathy does not mean none."""


def findings_named(keyword: str) -> set[str]:
    return {name for name, words in FINDINGS.items() if re.search(words, keyword)} or {RARE}
