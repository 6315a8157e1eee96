"""The terms that `maximize` can hold, one to a file."""

from pgmuda.objective.terms.adversary import Adversary
from pgmuda.objective.terms.balance import Balance
from pgmuda.objective.terms.base import TERMS, Term, register_term
from pgmuda.objective.terms.consistency import Consistency
from pgmuda.objective.terms.elbo import Elbo
from pgmuda.objective.terms.entropy import Entropy
from pgmuda.objective.terms.log_q import LogQ
from pgmuda.objective.terms.penalty import Penalty

__all__ = ["TERMS", "Term", "register_term"]

register_term("elbo", Elbo)
register_term("log q", LogQ)
register_term("adversary", Adversary)
register_term("penalty", Penalty)
register_term("entropy", Entropy)
register_term("balance", Balance)
register_term("consistency", Consistency)
