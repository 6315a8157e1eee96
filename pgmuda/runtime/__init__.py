"""What generated code imports, as `rt`."""

from pgmuda.runtime.alignment import coral, info_nce, mmd, sliced_wasserstein
from pgmuda.runtime.arguments import any_domain, are_given, group_index, plate_shape, require
from pgmuda.runtime.augment import Augment
from pgmuda.runtime.batch import Batch, Belief, Rows
from pgmuda.runtime.committee import selective_entropy
from pgmuda.runtime.confidence import Imbalance, agreement, closeness
from pgmuda.runtime.conjugate import WeightPrior
from pgmuda.runtime.conv import Conv, Deconv
from pgmuda.runtime.curriculum import CarriedLabels, Curriculum, QuantileGap, centred_logits
from pgmuda.runtime.dense import MLP, Linear
from pgmuda.runtime.discriminators import (
    GraphCheck,
    NearDomains,
    class_margin,
    class_score,
    disguise,
    importance,
    link_score,
    side_score,
    value_margin,
    value_score,
)
from pgmuda.runtime.draws import Draws, squared_error
from pgmuda.runtime.estimators import (
    class_weights,
    draw_each,
    every_class,
    every_class_beyond,
    expect,
    gumbel,
    log_ratio,
    pick,
    sum_and_sample,
    two_draws,
)
from pgmuda.runtime.families import Categorical, FullNormal, StickBreaking, kl
from pgmuda.runtime.functions import (
    choose,
    constant,
    entry,
    fill,
    imported,
    row_mean,
    row_std,
    row_sum,
    standardize,
    steady_at_zero,
)
from pgmuda.runtime.given_rows import fit_stacks
from pgmuda.runtime.linear_prior import LinearPrior
from pgmuda.runtime.mixture import Memberships, Mixture
from pgmuda.runtime.network import Network
from pgmuda.runtime.objective import fade, ramp, rise, scale_gradient, weighted_sum
from pgmuda.runtime.outside import Python, Torchvision
from pgmuda.runtime.pooling import Pool, normal_product
from pgmuda.runtime.reading import summarising
from pgmuda.runtime.recenter import Recenter
from pgmuda.runtime.registered import completed, require_rsample
from pgmuda.runtime.samples import as_sample, draw_branch
from pgmuda.runtime.shift import Shift
from pgmuda.runtime.shrinkage import log_prior
from pgmuda.runtime.sites import Upstream, expose, simulate
from pgmuda.runtime.spaces import (
    Binary,
    Cholesky,
    Classes,
    Count,
    Positive,
    Real,
    Simplex,
    Unit,
    broadcast_spaces,
)
from pgmuda.runtime.stack import Stack
from pgmuda.runtime.stage import Block, Socket, Stage
from pgmuda.runtime.table import Table
