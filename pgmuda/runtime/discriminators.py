"""How well a discriminator guesses, for each row."""

from torch import Tensor

from pgmuda.runtime.families import Categorical


def class_score(logits: Tensor, truth: Tensor) -> Tensor:
    return Categorical(logits=logits).log_prob(truth)


def value_score(guess: Tensor, truth: Tensor, rank: int) -> Tensor:
    """A Laplace log-likelihood, up to its constant."""
    return -(guess - truth).abs().flatten(-rank).sum(-1)
