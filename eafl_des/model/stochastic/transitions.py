"""The probability that a client's availability changes during one round.

With λ = 1/m + 1/f and R_k = ∫ P(open at t | k offline)·exp(−λt) dt, client k returns with probability R_k/f. It goes
offline with probability (R_k + Δ_k)/m, where Δ_k is the mean time for which it alone holds the round open.
"""

import math
from typing import NamedTuple

import numpy as np

from eafl_des.model.arrays import Array
from eafl_des.model.stochastic.blocks import Churn
from eafl_des.model.stochastic.participants import ALMOST_ONE
from eafl_des.model.stochastic.rounds import RoundLaw


class Transition(NamedTuple):
    """An entry per client. An influence is the difference that the client's being online at the start makes."""

    stay_probability: Array  # P(online at the round's end | online at its start)
    return_probability: Array  # P(online at the round's end | offline at its start)
    time_influence: Array  # on the round's mean length, in s
    update_influence: Array  # on P(the round has an update)


def compute_transition(law: RoundLaw, churn: Churn) -> Transition:
    """Return the transition over the round `law` and its slot."""
    participants, table, rate = law.participants, law.table, churn.relaxation_rate
    share, (scales, server_times) = participants.sampled_share, law.load_nodes

    # The seconds of the round that each cell of the table stands for: after the server's time, before the deadline.
    floors, ceilings = server_times / scales, np.maximum(law.rules.deadline, server_times) / scales
    edges = table.cell_edges[:, None].clip(floors, ceilings) @ scales / len(scales)
    discounted_edges = np.expm1(-rate * edges) / -rate
    widths, discounted_widths = edges[1:] - edges[:-1], discounted_edges[1:] - discounted_edges[:-1]

    holding = law.compute_holding_probability(table.times)
    holding_time, load_time = widths @ holding, _compute_load_influence(law, floors, ceilings)
    discounted_time = load_time * math.exp(-rate * law.length.mean)
    if law.quorum:
        closing = law.compute_closing_probability(table.times, table.values)
        load_time, discounted_time = load_time - widths @ closing, discounted_time - discounted_widths @ closing

    exposure = discounted_edges[0] + table.values @ discounted_widths
    exposure = exposure - participants.probability / share * (discounted_widths @ holding + discounted_time)
    at_close = np.array(
        [1 - (exposure + holding_time + discounted_time) / churn.mean_online, exposure / churn.mean_offline]
    )
    stay_probability, return_probability = churn.advance_probability(at_close.clip(0, 1), law.rules.slot)

    delivery = law.delivery_probability.mean(0)
    others_empty = np.minimum(law.empty_probability / (1 - ALMOST_ONE * participants.probability * delivery), 1)
    return Transition(stay_probability, return_probability, holding_time + load_time, share * delivery * others_empty)


def _compute_load_influence(law: RoundLaw, floors: Array, ceilings: Array) -> Array:
    """Return the seconds that a client adds to the round through the server's load and the power that it takes."""
    participants, work, table = law.participants, law.work, law.table
    limits = np.array([floors, ceilings])
    beyond_server, beyond_deadline = np.interp(limits, table.times, table.values, right=0) * (floors < ceilings)
    fixed_times = law.load_nodes[1] * (1 - beyond_server) + min(law.rules.deadline, 1e200) * beyond_deadline
    scaled_time = max(0.0, law.length.mean - float(fixed_times.mean()))
    weights = participants.probability * participants.multiplicity
    demand_shares = work.power_demand / (work.power_demand @ weights or math.inf)
    influence = scaled_time * demand_shares / 2 + (1 - beyond_server.mean()) * work.server_load
    return participants.compute_net_influence(influence)
