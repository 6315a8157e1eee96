"""The spellings of a name."""

import unicodedata
from functools import lru_cache

ROLE_WORDS = ("input", "observed", "label", "domain", "latent")
RESERVED = ("p", "q", *ROLE_WORDS)

_LETTERS = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu "
    "nu xi omicron pi rho sigma tau upsilon phi chi psi omega"
)
GREEK = dict(zip(_LETTERS.split(), "αβγδεζηθικλμνξοπρστυφχψω", strict=True))
GREEK |= {word.title(): letter.upper() for word, letter in GREEK.items()}
GREEK_WORDS = {letter: word for word, letter in GREEK.items()}


@lru_cache(maxsize=4096)
def canonical(text: str) -> str:
    """The one spelling of a variable or constant: `theta_d` is `θ_d`, and the micro sign is μ."""
    stem, underscore, rest = unicodedata.normalize("NFKC", text).partition("_")
    return GREEK.get(stem, stem) + underscore + rest
