"""TPT-48: a state's next six monthly temperatures from its last six (Xu et al. 2023)."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pgmuda.data.named.benchmark import Benchmark
from pgmuda.data.named.files import unpickle_verified
from pgmuda.data.named.vdi import FILES

_SOURCES = {
    "w-e": "AZ CA ID NV OR WA",
    "n-s": "CT IA ID IL IN MA ME MI MN MT ND NE NH NJ NY OH OR PA RI SD VT WA WI WY",
}

# Latitude and longitude of the centre, and the land neighbours later in the alphabet.
# States that meet only at the Four Corners are not neighbours.
_STATES = {
    "AL": (32.8, -86.8, "FL GA MS TN"),
    "AR": (34.9, -92.4, "LA MO MS OK TN TX"),
    "AZ": (34.3, -111.7, "CA NM NV UT"),
    "CA": (37.2, -119.5, "NV OR"),
    "CO": (39.0, -105.5, "KS NE NM OK UT WY"),
    "CT": (41.6, -72.7, "MA NY RI"),
    "DE": (39.0, -75.5, "MD NJ PA"),
    "FL": (28.6, -82.4, "GA"),
    "GA": (32.6, -83.4, "NC SC TN"),
    "IA": (42.1, -93.5, "IL MN MO NE SD WI"),
    "ID": (44.4, -114.6, "MT NV OR UT WA WY"),
    "IL": (40.0, -89.2, "IN KY MO WI"),
    "IN": (39.9, -86.3, "KY MI OH"),
    "KS": (38.5, -98.4, "MO NE OK"),
    "KY": (37.5, -85.3, "MO OH TN VA WV"),
    "LA": (31.1, -92.0, "MS TX"),
    "MA": (42.3, -71.8, "NH NY RI VT"),
    "MD": (39.1, -76.8, "PA VA WV"),
    "ME": (45.4, -69.2, "NH"),
    "MI": (44.3, -85.4, "OH WI"),
    "MN": (46.3, -94.3, "ND SD WI"),
    "MO": (38.4, -92.5, "NE OK TN"),
    "MS": (32.7, -89.7, "TN"),
    "MT": (47.1, -109.6, "ND SD WY"),
    "NC": (35.6, -79.4, "SC TN VA"),
    "ND": (47.5, -100.5, "SD"),
    "NE": (41.5, -99.8, "SD WY"),
    "NH": (43.7, -71.6, "VT"),
    "NJ": (40.2, -74.7, "NY PA"),
    "NM": (34.4, -106.1, "OK TX"),
    "NV": (39.3, -116.6, "OR UT"),
    "NY": (43.0, -75.5, "PA VT"),
    "OH": (40.3, -82.8, "PA WV"),
    "OK": (35.6, -97.5, "TX"),
    "OR": (43.9, -120.6, "WA"),
    "PA": (40.9, -77.8, "WV"),
    "RI": (41.7, -71.6, ""),
    "SC": (33.9, -80.9, ""),
    "SD": (44.4, -100.2, "WY"),
    "TN": (35.9, -86.4, "VA"),
    "TX": (31.5, -99.3, ""),
    "UT": (39.3, -111.7, "WY"),
    "VA": (37.5, -78.9, "WV"),
    "VT": (44.1, -72.7, ""),
    "WA": (47.4, -120.4, ""),
    "WI": (44.6, -90.0, ""),
    "WV": (38.6, -80.6, ""),
    "WY": (43.0, -107.6, ""),
}
_NAMES = np.array(list(_STATES))
_YEAR, _INPUTS = 12, 6


def tpt48(task: str, data_dir: Path | None) -> Benchmark:
    stored = unpickle_verified(FILES["tpt48"], data_dir)
    months = np.stack([stored[state] for state in _STATES])
    source = np.isin(_NAMES, _SOURCES[task].split())
    windows = sliding_window_view(months, _YEAR, axis=1)
    # The scaling reads only months that are some training row's input.
    inputs = np.append(months[source, :-_INPUTS], windows[~source, ::_YEAR, :_INPUTS])
    from_january = np.arange(windows.shape[1]) % _YEAR == 0
    domain, start = np.nonzero(source[:, None] | from_january)
    rows = (windows[domain, start] - inputs.mean()) / inputs.std()
    graph = _land_borders()
    return Benchmark(
        rows[:, :_INPUTS],
        rows[:, _INPUTS:],
        domain,
        tuple(_STATES),
        tuple(np.flatnonzero(source)),
        test=from_january[start],
        true_index=np.array([state[:2] for state in _STATES.values()]),
        graph=graph,
        groups=_levels(graph, source),
        notes=(f"Temperatures are in units of {inputs.std():.4f} °F from {inputs.mean():.4f} °F.",),
    )


def _land_borders() -> NDArray[np.bool_]:
    later = np.array([np.isin(_NAMES, state[2].split()) for state in _STATES.values()])
    return later | later.T


def _levels(graph: NDArray[np.bool_], source: NDArray[np.bool_]) -> dict[str, tuple[str, ...]]:
    """The targets that are one, two, and three or more borders from a source."""
    within_one = source | graph @ source
    within_two = within_one | graph @ within_one
    levels = (within_one & ~source, within_two & ~within_one, ~within_two)
    return {f"level {n}": tuple(_NAMES[level].tolist()) for n, level in enumerate(levels, 1)}
