"""The mean and variance of the time that all rounds of a run take."""

import math
from typing import NamedTuple

import numpy as np

from eafl_des.model.formulas import ConvergenceBound
from eafl_des.model.stochastic.blocks import (
    AvailabilityChain,
    ConstantAvailability,
    NoFormulaError,
    RoundBlock,
    TrainingRules,
    Workload,
)
from eafl_des.model.stochastic.chains import MAX_JOINT_CLIENT_COUNT, JointChain, MeanFieldChain
from eafl_des.model.stochastic.rounds import Moments

MAX_STALL_PROBABILITY = 1e-6
MAX_UNGROUPED_COUNT = 256  # an approximate formula groups a larger population into classes of similar clients
BLOCK_GROWTH = 2  # under churn, a block has this many times the rounds of all blocks before it
_DEPARTURE_REASON = "every client may have left before training ends"


class TrainingTime(NamedTuple):
    total: Moments  # s, from the end of the offload phase
    blocks: list[RoundBlock]
    last_round: float  # up to which the last block's distribution holds
    is_exact: bool


def compute_training_time(
    workload: Workload, rules: TrainingRules, offload_time: float = 0.0, progress: float = 0.0
) -> TrainingTime:
    """Return the time from the end of an offload phase of `offload_time` s, at `progress`, to the end of training.

    Raises:
        NoFormulaError: if the run may stall, or the approximation for churn does not hold.
    """
    is_grouped = _needs_grouping(workload, rules)
    workload = workload.select_representatives() if is_grouped else workload
    chain = _create_chain(workload, rules, offload_time)
    last_rounds = np.where(workload.is_online | bool(rules.churn), workload.last_rounds, 0)
    blocks: list[RoundBlock] = []
    done_count, needed_count = 0.0, math.inf
    while True:
        if not (is_present := last_rounds > done_count).any():
            raise NoFormulaError(_DEPARTURE_REASON)
        departure = float(last_rounds[is_present].min())
        # Under churn the distribution drifts from the known start to a steady state, ever more slowly.
        capacity = min(departure - done_count, max(1.0, BLOCK_GROWTH * done_count) if rules.churn else math.inf)
        block = chain.summarize_rounds(is_present, min(capacity, max(1.0, needed_count)))
        needed_count = _count_remaining_rounds(blocks, block, progress)
        blocks.append(block := block._replace(round_count=min(needed_count, capacity)))
        _check_empty_rounds(block, rules.max_empty_rounds)
        chain.advance_rounds(block)
        if needed_count <= capacity:
            break
        done_count, needed_count = done_count + capacity, needed_count - capacity

    empty_count = sum(each.round_count * each.empty_probability for each in blocks)
    # A conservative bound on the rounds beyond the mean, by the tail of the negative binomial distribution.
    margin = (6 * math.sqrt(empty_count) + 12) / (1 - block.empty_probability) if empty_count > 1e-7 else -1e-6
    latest_round = done_count + needed_count + margin
    if latest_round > last_rounds.max():
        raise NoFormulaError(_DEPARTURE_REASON)
    is_exact = (
        not is_grouped
        and all(each.is_exact for each in blocks)
        and (empty_count <= 1e-7 or (len(blocks) == 1 and latest_round <= departure))
        and _is_round_count_certain(blocks, progress)
    )
    mean = sum(each.round_count * each.time_per_round for each in blocks)
    return TrainingTime(Moments(mean, _sum_variances(blocks, chain, progress)), blocks, departure, is_exact)


def _needs_grouping(workload: Workload, rules: TrainingRules) -> bool:
    if len(workload.multiplicity) <= MAX_UNGROUPED_COUNT:
        return False
    if rules.churn or not (rules.rounds.quorum or rules.rounds.sample_size):
        return bool(rules.churn)
    durations = workload.compute_round_work(np.ones(len(workload.multiplicity))).durations
    return len(durations.merge_clients(workload.multiplicity)[1]) > 1


def _create_chain(workload: Workload, rules: TrainingRules, offload_time: float) -> AvailabilityChain:
    if not (churn := rules.churn):
        return ConstantAvailability(workload, rules)
    chain_type = JointChain if workload.multiplicity.sum() <= MAX_JOINT_CLIENT_COUNT else MeanFieldChain
    return chain_type(workload, rules, churn, churn.advance_probability(workload.is_online * 1.0, offload_time))


def _count_nonempty_rounds(earlier: list[RoundBlock], last: RoundBlock, progress: float) -> Moments:
    """Return the number of rounds with an update in all blocks: the ceiling of a normal variable."""
    remaining = 1 - 1e-9 - progress - sum(block.nonempty_count * block.progress.mean for block in earlier)
    fractional_count = remaining / last.progress.mean
    variance = sum(block.nonempty_count * block.progress.variance for block in earlier)
    std = math.sqrt(variance + max(fractional_count, 0) * last.progress.variance) / last.progress.mean
    center = fractional_count + sum(block.nonempty_count for block in earlier)
    if std > 1:
        return Moments(center + 0.5, std**2 + 1 / 12)
    first = math.ceil(center - 7 * std)
    tails = [
        math.erfc((count - center) / (math.sqrt(2) * std)) / 2 for count in range(first, math.ceil(center + 7 * std))
    ]
    excess = sum(tails)
    return Moments(first + excess, max(0.0, sum((2 * i + 1) * tail for i, tail in enumerate(tails)) - excess**2))


def _count_remaining_rounds(earlier: list[RoundBlock], last: RoundBlock, progress: float) -> float:
    """Return the mean number of rounds after the `earlier` blocks, by Wald's identity."""
    remaining = _count_nonempty_rounds(earlier, last, progress).mean - sum(block.nonempty_count for block in earlier)
    return max(remaining, 1e-9) / (1 - last.empty_probability)


def _is_round_count_certain(blocks: list[RoundBlock], progress: float) -> bool:
    """Return whether the fewest and the most updates per round need the same number of rounds with an update."""
    lowest = progress + sum(block.nonempty_count * block.progress_range[0] for block in blocks)
    highest = progress + sum(block.nonempty_count * block.progress_range[1] for block in blocks)
    highest -= blocks[-1].progress_range[1]
    return ConvergenceBound.is_reached(lowest) and not ConvergenceBound.is_reached(highest)


def _check_empty_rounds(block: RoundBlock, max_empty_rounds: int) -> None:
    attempt_count = max(block.nonempty_count, 1)
    if attempt_count * block.empty_probability**max_empty_rounds > MAX_STALL_PROBABILITY:
        raise NoFormulaError(
            f"a round has no update with probability {block.empty_probability:.3g}, "
            f"so the run may stall at stop.max_empty_rounds = {max_empty_rounds:,}"
        )


def _sum_variances(blocks: list[RoundBlock], chain: AvailabilityChain, progress: float) -> float:
    """Return the total's variance. A round's residual is its length minus the time that its progress saves later."""
    last = blocks[-1]
    time_per_update = last.time_per_round / (1 - last.empty_probability)
    credits = [time_per_update * block.progress.mean / last.progress.mean for block in blocks]
    variance = time_per_update**2 * _count_nonempty_rounds(blocks[:-1], last, progress).variance
    variance += sum(each.round_count * each.compute_residual_variance(credit) for each, credit in zip(blocks, credits))
    return max(variance + chain.sum_covariances(credits), 0.0)
