"""Infers how each target domain differs from the source, and adapts a stack to that alone."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pgmuda.runtime.coverage import Coverage
from pgmuda.runtime.drift import follow_clusters
from pgmuda.runtime.fitted import Array, Fitted, as_array, call_on_array, take_if_stored
from pgmuda.runtime.instruments import Correction, Prototypes, Trends, logistic
from pgmuda.runtime.learners import normalized
from pgmuda.runtime.neighbours import neighbour_agreement
from pgmuda.runtime.stack import Stack
from pgmuda.runtime.weighted import as_weighted, cut, relative

SHIFT_ROWS = 2000
"""A domain's shift is inferred from at most this many of its rows."""
FEWEST_SHIFT_ROWS = 30
"""A smaller domain says too little of itself, and is predicted as the source is."""
SHARE_PRIOR_ROWS = 20
CLUSTERED = 0.7
SEPARATED = 1.2
DRIFT_DOUBT = 0.03
"""Classes drift where the source's neighbours agree more than the first, and where the domain is
separated from the source by more than the second, even with its columns put back."""


class Findings(NamedTuple):
    """How a domain differs. Stacked, each field has a leading axis of domains."""

    columns: Any
    """The probability that its columns are measured differently."""
    offset: Any
    gain: Any
    odds: Any
    """`(2, classes)`: the factor on each class's odds, without and with those corrections."""
    drift: Any
    """The probability that its classes have drifted too."""


class Clusters(NamedTuple):
    """The landmarks of all domains whose classes have drifted."""

    domain: Any
    landmarks: Any
    chances: Any


class Tables(Fitted):
    def __init__(self) -> None:
        super().__init__(*Findings._fields, *Clusters._fields)

    def fill(self, found: list[Findings], clusters: list[Clusters]) -> None:
        self.keep(**dict(zip(Findings._fields, zip(*found, strict=True), strict=True)))
        for name, parts in zip(Clusters._fields, zip(*clusters, strict=True), strict=False):
            self.keep(**{name: np.concatenate(parts)})


class Shift(Fitted):
    """`shift(*values, domain=...)` gives what `stack` does, adapted to each row's domain.

    `kinds` says what may differ: "shares", "columns" and "drift". Everything is inferred once
    for a domain, from its inputs alone. After that a row's result depends on no other row.

    Class weights tilt the stack's probabilities on purpose. Domains are compared without them,
    or the tilt would pass for a change of shares and be undone.
    """

    def __init__(self, *kinds: str, stack: Stack, domains: int) -> None:
        super().__init__("shares", "agreement")
        self.register_buffer("class_weights", None)
        self.register_load_state_dict_pre_hook(take_if_stored("class_weights"))
        self.kinds, self.stack, self.domains = kinds, stack, domains
        self.source = Prototypes() if stack.classes else Trends()
        self.coverage, self.known = Coverage(), Tables()
        # In a list, so that what is inferred of a later domain is never saved with the model.
        self._later: list[Tables] = []

    def forward(self, *values: Tensor, domain: Tensor) -> Any:
        if not len(self.known.columns):
            return self.stack(*values)
        rows = self.stack.features(values)
        batch = torch.broadcast_shapes(rows.shape[:-1], domain.shape)
        rows = rows.expand(*batch, -1).reshape(-1, rows.shape[-1])
        domain = domain.expand(batch).reshape(-1)
        is_known = domain < self.domains
        guesses = self._adapted(self.known, rows, domain.clamp_max(self.domains - 1), is_known)
        for later in self._later:
            theirs = self._adapted(later, rows, (domain - self.domains).clamp_min(0), ~is_known)
            guesses = torch.where(is_known.unsqueeze(1), guesses, theirs)
        return self.stack.parameters_of(guesses.view(*batch, -1))

    def _mix(self, rows: Tensor, needed: Tensor) -> Tensor:
        """Zeros for rows that are not `needed`, except in a step, whose shapes must not vary."""
        if self.training:
            return self.stack.mix(rows)
        guesses = rows.new_zeros(len(rows), self.stack.width)
        if needed.any():
            guesses[needed] = self.stack.mix(rows[needed])
        return guesses

    def _adapted(self, tables: Tables, rows: Tensor, domain: Tensor, needed: Tensor) -> Tensor:
        restored = (rows - tables.offset[domain]) / tables.gain[domain]
        chance = tables.columns[domain]
        readings = ((rows, needed & (chance < 1)), (restored, needed & (chance > 0)))
        both = torch.stack([self._mix(*reading) for reading in readings], 1)
        if self.stack.classes:
            both = torch.nn.functional.normalize(both * tables.odds[domain], p=1, dim=-1)
        guesses = torch.lerp(both[:, 0], both[:, 1], chance.unsqueeze(1))
        if not len(tables.landmarks):
            return guesses
        distances = torch.cdist(restored, tables.landmarks.double())
        distances = distances.masked_fill(tables.domain != domain.unsqueeze(1), torch.inf)
        clustered = tables.chances[distances.topk(3, largest=False).indices].mean(1)
        if self.class_weights is not None:
            clustered = torch.nn.functional.normalize(clustered * self.class_weights, p=1, dim=-1)
        return torch.lerp(guesses, clustered, tables.drift[domain].unsqueeze(1))

    def review(self, survey: Any) -> None:
        if len(self.known.columns):
            return
        survey = survey.whole()
        labelled = self.stack.standardise(survey)
        self._fit_source(self.stack.sample(survey, self.stack.labelled_source(survey)))
        rows, labels = self.stack.rows_and_labels(labelled)
        rows = self._as_source(rows, labelled, survey)
        self.stack.mix.fit(rows, labels, labelled.weights(), labelled.kin())
        weights = relative(labelled.weights(by_class=False))
        if (by_class := survey.class_weights(self.stack.label)) is not None:
            self.class_weights = torch.tensor(by_class, device=self.shares.device)
        if self.stack.classes:
            agreement = neighbour_agreement(rows[:SHIFT_ROWS], labels[:SHIFT_ROWS])
            shares = normalized(np.bincount(labels, weights, minlength=self.stack.classes) + 1e-3)
            self.keep(shares=shares, agreement=agreement)
        self.coverage.fit(rows)
        sources = set(as_array(survey.group[~survey.target]).tolist())
        self._infer(self.known, survey, [None if d in sources else d for d in range(self.domains)])

    def _fit_source(self, source: Any) -> None:
        rows, labels = self.stack.rows_and_labels(source)
        first = slice(5 * SHIFT_ROWS)
        chosen = as_weighted(cut(relative(source.weights(by_class=False)), first))
        rows, labels = rows[first][chosen], labels[first][chosen]
        self.source.fit(rows, labels, as_array(self.stack.binary), self.stack.seed)

    def _as_source(self, rows: Array, labelled: Any, survey: Any) -> Array:
        """The labelled rows, with a target's columns put back as they will be to predict them."""
        groups, rows = as_array(labelled.group), rows.copy()
        for group in np.unique(groups[as_array(labelled.target)]).tolist():
            correction = self._correction(*self._own_rows(survey, group))
            if correction.chance > 0.5:
                own = groups == group
                rows[own] = (rows[own] - correction.offset) / correction.gain
        return rows

    def _own_rows(self, survey: Any, group: int | None) -> tuple[Array, Array | None]:
        own = self.stack.sample(
            survey, survey.group == (-2 if group is None else group), SHIFT_ROWS
        )
        return self.stack.rows_of(own), relative(own.weights(by_class=False))

    def _correction(self, rows: Array, weights: Array | None) -> Correction:
        if "columns" in self.kinds and len(rows) >= FEWEST_SHIFT_ROWS:
            fitted = self.source.correction(rows[as_weighted(weights)])
            if fitted.chance:
                return fitted
        return Correction(0.0, np.zeros(rows.shape[1]), np.ones(rows.shape[1]))

    def extend(self, survey: Any) -> None:
        """Add the domains that training never saw, each from its own rows."""
        self._later = [Tables().to(self.shares.device)]
        self._infer(self._later[0], survey, list(range(self.domains, int(survey.group.max()) + 1)))

    def untilted(self, chances: Array) -> Array:
        """Class probabilities as they would be without class weights."""
        if self.class_weights is None:
            return chances
        return normalized(chances / as_array(self.class_weights))

    def _infer(self, tables: Tables, survey: Any, groups: list[int | None]) -> None:
        """None stands for a domain that is left as it is."""
        found, clusters = [], []
        for place, group in enumerate(groups):
            findings, followed = self._findings(*self._own_rows(survey, group))
            found.append(findings)
            if followed:
                landmarks, chances = followed
                owner = np.full(len(landmarks), place)
                clusters.append(Clusters(owner, landmarks.astype(np.float32), chances))
        tables.fill(found, clusters)

    def _findings(
        self, rows: Array, weights: Array | None
    ) -> tuple[Findings, tuple[Array, Array] | None]:
        correction, odds = self._correction(rows, weights), np.ones((2, self.stack.width))
        if len(rows) < FEWEST_SHIFT_ROWS or not self.stack.classes:
            return Findings(*correction, odds, 0.0), None
        both = (rows, (rows - correction.offset) / correction.gain)
        chances = [self.untilted(call_on_array(self.stack.mix, one)) for one in both]
        covered = [self.coverage.covers(one) for one in both]
        if "shares" in self.kinds:
            odds = np.stack(list(map(self._odds, chances, covered, [weights] * 2)))
        drift = correction.chance * ("drift" in self.kinds)
        drift *= logistic((float(self.agreement) - CLUSTERED) / DRIFT_DOUBT)
        if drift:
            drift *= logistic((self.coverage.separation(both[1]) - SEPARATED) / DRIFT_DOUBT)
        shares = as_array(self.shares)
        followed = follow_clusters(both[1], np.mean(chances, 0), shares, weights) if drift else None
        return Findings(*correction, odds, drift), followed

    def _odds(self, chances: Array, covered: Array, weights: Array | None) -> Array:
        """One step of EM for the shares, on the rows that the source covers.

        Further steps are right if only the shares changed, but on real tables they run away.
        """
        shares = as_array(self.shares)
        chances = chances if weights is None else chances * weights[:, None]
        return normalized(chances[covered].sum(0) + SHARE_PRIOR_ROWS * shares) / shares
