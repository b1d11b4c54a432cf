"""Sample the exact posterior of any datasets, within their bounds, until the chains have mixed."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from holofermi.inference.chain import Chain
from holofermi.inference.checks import Check
from holofermi.inference.descent import ProgressCallback, Solution
from holofermi.inference.expansion import ExcessExpansion
from holofermi.inference.implicit import ImplicitChain, recentre_target
from holofermi.inference.laplace import draw_laplace_samples
from holofermi.inference.metropolis import MetropolisChain
from holofermi.inference.target import Target

# Sampling stops at this bulk and tail effective sample size (Vehtari et al. 2021). A run that
# reaches its chains' `max_length` first still passes with 1/`_CHAIN_COUNT` of it.
TARGET_EFFECTIVE_SAMPLES = 400
_CHAIN_COUNT = 4
# This leading fraction of each chain is discarded, so that a slow chain gets a longer warm-up.
_WARM_UP_FRACTION = 0.2
_MAX_R_HAT = 1.05
_MAX_DIVERGENCE_RATE = 0.02
_PROGRESS_INTERVAL = 5.0  # s, between the progress lines within a round of draws


class Convergence(NamedTuple):
    """The worst of each diagnostic over all monitored quantities."""

    ess: float  # the bulk effective sample size
    ess_tail: float  # that of the 5% and 95% quantiles
    r_hat: float  # split, rank-normalised and folded


class SamplerResult(NamedTuple):
    draws: np.ndarray  # (draws, θ), in random order
    diagnostics: dict[str, float]
    checks: list[Check]


@np.errstate(divide="ignore", invalid="ignore")  # R-hat is infinite for chains that never move
def compute_convergence(chains: np.ndarray) -> Convergence:
    """Diagnose `chains`, of shape (chains, draws, quantities). Constant quantities are skipped."""
    from arviz_stats.base import array_stats  # takes a second to import

    # A quantity that the gauge fixes varies by round-off only.
    varying = ~np.isclose(chains.min(axis=(0, 1)), chains.max(axis=(0, 1)), rtol=1e-14, atol=1e-14)
    if not varying.any():
        return Convergence(1.0, 1.0, math.inf)
    series = np.moveaxis(chains[..., varying], -1, 0)
    return Convergence(
        float(np.min(array_stats.ess(series, method="bulk"))),
        float(np.min(array_stats.ess(series, method="tail", prob=(0.05, 0.95)))),
        float(np.max(array_stats.rhat(series, method="rank"))),
    )


def _check_convergence(convergence: Convergence, divergence_rate: float) -> list[Check]:
    consequence = "The intervals are those of the Laplace approximation, which it did not confirm."
    unmixed = f"The sampler's chains have not mixed. {consequence}"
    diverged = f"The sampler diverged in {divergence_rate:.0%} of its draws. {consequence}"
    error = min(convergence.ess, convergence.ess_tail) ** -0.5
    max_error = (TARGET_EFFECTIVE_SAMPLES / _CHAIN_COUNT) ** -0.5
    return [
        Check.from_upper_limit("sampler R-hat", convergence.r_hat, _MAX_R_HAT, unmixed),
        Check.from_upper_limit("sampler error", error, max_error, unmixed),
        Check.from_upper_limit(
            "sampler divergences", divergence_rate, _MAX_DIVERGENCE_RATE, diverged
        ),
    ]


def _start_chains(
    solution: Solution, rng: np.random.Generator, implicit: bool
) -> Sequence[MetropolisChain]:
    """Return chains that each start at another draw of the Laplace approximation."""
    laplace_draws = draw_laplace_samples(solution, rng)
    target = Target.from_solution(solution, laplace_draws, with_shear=not implicit)
    starts = zip(laplace_draws, rng.spawn(_CHAIN_COUNT), strict=False)
    if not implicit:
        return [Chain(target, *start) for start in starts]
    target = recentre_target(target, laplace_draws[-1], rng)
    expansion = ExcessExpansion.from_reference(target.draw_reference(solution.hyper_vector, rng))
    return [ImplicitChain(target, *start, expansion) for start in starts]


def _describe_progress(chains: Sequence[MetropolisChain], ess: float) -> str:
    draw_count = sum(len(chain.draws) for chain in chains)
    counts = f"{ess:.0f} of {TARGET_EFFECTIVE_SAMPLES} effective samples in {draw_count} draws"
    return f"sampling, {counts}"


def _extend_chains(
    chains: Sequence[MetropolisChain], length: int, ess: float, progress: ProgressCallback
) -> None:
    """Extend each chain to `length` draws. Progress lines show `ess`, from the previous round."""
    report_time = time.monotonic()
    for next_length in range(len(chains[0].draws) + 1, length + 1):
        if time.monotonic() - report_time > _PROGRESS_INTERVAL:
            progress(_describe_progress(chains, ess))
            report_time = time.monotonic()
        for chain in chains:
            chain.extend(next_length)


def sample_posterior(
    solution: Solution,
    rng: np.random.Generator,
    monitor: Callable[[np.ndarray], np.ndarray] = lambda theta: theta,
    progress: ProgressCallback = lambda line: None,
    *,
    implicit: bool = False,
) -> SamplerResult:
    """Sample the parameters and hyperparameters. The noise levels stay at their estimates.

    Args:
        solution: The result of `descend`, on any datasets.
        rng: The source of all random numbers.
        monitor: Maps (draws, θ) to the (draws, quantities) that must mix before sampling stops.
        progress: Receives a line of text every few seconds.
        implicit: Use `ImplicitChain`, whose draws cost more but follow a strongly curved posterior.

    Returns:
        The draws, their diagnostics, and the checks that must pass before the draws are used.
    """
    progress("sampling")
    chains = _start_chains(solution, rng, implicit)
    max_length = chains[0].max_length
    # The first round is short, so that a sampler that cannot move stops early.
    length, ess = TARGET_EFFECTIVE_SAMPLES // _CHAIN_COUNT // 2, 0.0
    while True:
        _extend_chains(chains, length, ess, progress)
        warm_up = math.ceil(_WARM_UP_FRACTION * length)
        draws = np.concatenate([chain.draws[warm_up:] for chain in chains])
        divergences = sum(sum(chain.diverged[warm_up:]) for chain in chains)
        convergence = compute_convergence(
            monitor(draws).reshape(_CHAIN_COUNT, length - warm_up, -1)
        )
        ess = min(convergence.ess, convergence.ess_tail)
        progress(_describe_progress(chains, ess))
        mixed = ess >= TARGET_EFFECTIVE_SAMPLES and convergence.r_hat < _MAX_R_HAT
        # With this many divergences, no longer run would pass its check.
        divergent = divergences > _MAX_DIVERGENCE_RATE * _CHAIN_COUNT * max_length
        if mixed or divergent or length == max_length:
            break
        growth = np.fmin(np.fmax(TARGET_EFFECTIVE_SAMPLES / ess, 1.1), 2)
        length = min(math.ceil(growth * length), max_length)
    diagnostics = {"draws": len(draws), **convergence._asdict(), "divergences": divergences}
    checks = _check_convergence(convergence, divergences / len(draws))
    return SamplerResult(rng.permutation(draws), diagnostics, checks)
