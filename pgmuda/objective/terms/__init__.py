"""The terms that `maximize` can hold, one to a file."""

from pgmuda.objective.terms.adversary import Adversary
from pgmuda.objective.terms.align import Align
from pgmuda.objective.terms.balance import Balance
from pgmuda.objective.terms.base import TERMS, Term, register_term
from pgmuda.objective.terms.consistency import Consistency
from pgmuda.objective.terms.contrastive import Contrastive
from pgmuda.objective.terms.elbo import Elbo
from pgmuda.objective.terms.entropy import Entropy
from pgmuda.objective.terms.log_q import LogQ
from pgmuda.objective.terms.match import Match
from pgmuda.objective.terms.penalty import Penalty
from pgmuda.objective.terms.reweight import Reweight
from pgmuda.objective.terms.selftrain import SelfTrain
from pgmuda.objective.terms.sentry import Sentry

__all__ = ["TERMS", "Term", "register_term"]

register_term("elbo", Elbo)
register_term("log q", LogQ)
register_term("adversary", Adversary)
register_term("penalty", Penalty)
register_term("entropy", Entropy)
register_term("balance", Balance)
register_term("consistency", Consistency)
register_term("align", Align)
register_term("contrastive", Contrastive)
register_term("reweight", Reweight)
register_term("sentry", Sentry)
register_term("selftrain", SelfTrain)
register_term("match", Match)
