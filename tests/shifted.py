"""A small table with one source and one shifted target, for tests of whole runs."""

import numpy as np


def write_shifted(path, flip=False):
    """With `flip`, only the target's labels change."""
    rng = np.random.default_rng(0)
    x, target = rng.normal(size=(120, 2)), np.arange(120) >= 60
    y = (x[:, 0] > 0) ^ (target & flip)
    x[target, 1] += 1
    rows = (f"{a},{b},{c},{'st'[int(d)]}" for (a, b), c, d in zip(x, y, target, strict=True))
    path.write_text("\n".join(["a,b,y,d", *rows]))
    return path
