"""Seeded random specs whose plates nest and cross, with more arrows than a paper would have."""

import random

NAMES = ["a", "b", "c", "θ", "z_1", "z_d", "mu_hat", "φ", "income", "e", "g", "h", "k"]
HOMES = {
    "nested": ["", "I", "J", "K", "L"],
    "crossing": ["", "I", "L", "I, L"],
    "both": ["", "I", "J", "L", "I, L", "J, L"],
}
AROUND = {"I": {"I"}, "J": {"I", "J"}, "K": {"I", "J", "K"}, "L": {"L"}}


def random_graph(seed, size=None):
    rng = random.Random(seed)
    names = [f"n{i}" for i in range(size)] if size else rng.sample(NAMES, rng.randint(3, 10))
    homes = HOMES[rng.choice(list(HOMES))]
    home = {name: rng.choice(homes) for name in names}
    plates = {
        name: set().union(*(AROUND[plate] for plate in home[name].split(", ") if plate))
        for name in names
    }
    names.sort(key=lambda name: len(plates[name]))
    lines = ["plate I[N] { plate J[N_i] { plate K[3] } }", "plate L[M]"]
    density = 2 / size if size else rng.choice([0.3, 0.5, 0.8])
    for position, name in enumerate(names):
        role = "observed" if position == len(names) - 1 else "latent"
        where = f" in {home[name]}" if home[name] else ""
        lines.append(f"{role} {name} : real[2]{where}")
        able = [other for other in names[:position] if plates[other] <= plates[name]]
        if parents := [other for other in able if rng.random() < density]:
            lines.append(f"{', '.join(parents)} → {name}")
    lines.append(f"diagram {{ direction = {rng.choice(['down', 'right', 'up', 'left'])} }}")
    return "\n".join(lines)
