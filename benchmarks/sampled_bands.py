"""The default bands beside those of the sampled posterior, on random backgrounds.

python benchmarks/sampled_bands.py
"""

import itertools
import time

import numpy as np
from synthetic import draw_random_case

import holofermi as hf

CASES = [*itertools.product(("ads4", "laboratory"), (0.001, 0.05)), ("ads4-massless", 0.01)]
CASES += [("ads2", 0.01), ("ads4-unknown-mass", 0.01)]

print("| Kind | Noise | Default over sampled width: f, h, qA | Effective | R-hat | Divergent | s |")
print("|---" * 7 + "|")
for seed, (kind, level) in enumerate(CASES):
    rng = np.random.default_rng([5, seed])
    case = draw_random_case(kind, rng)
    arguments = case.arguments | ({"mass": None} if kind == "ads4-unknown-mass" else {})
    noisy, start = case.add_noise(rng, level), time.perf_counter()
    fits = [hf.fit(noisy, **arguments, posterior=p, progress=False) for p in ("laplace", "nuts")]
    widths = [[np.mean(fit[f"{n}_hi"] - fit[f"{n}_lo"]) for n in case.fields] for fit in fits]
    ratios = ", ".join(f"{ratio:.2f}" for ratio in np.divide(*widths))
    sampler = "{ess:.0f} | {r_hat:.3f} | {divergences} of {draws}".format(**fits[1].sampler)
    seconds = time.perf_counter() - start
    print(f"| {kind} | {level:.1%} | {ratios} | {sampler} | {seconds:.0f} |", flush=True)
