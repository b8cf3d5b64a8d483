"""The model of benchmark_population.py in NumPyro. It needs jax and numpyro, and not rlmem.

python scripts/population_nuts.py TRIALS.npz ANSWER.json
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import summary
from numpyro.infer import MCMC, NUTS

WARMUP, DRAWS = 300, 1000


def model(age: Any, risky: Any, reward: Any, free: Any) -> None:
    """The arrays of trials are (trials, people)."""
    intercepts = numpyro.sample("intercepts", dist.Normal(0, 5).expand([3]))
    slopes = numpyro.sample("slopes", dist.Normal(0, 5).expand([3]))
    sds = numpyro.sample("sds", dist.HalfNormal(2.5).expand([3]))
    factor = numpyro.sample("factor", dist.LKJCholesky(3))
    z = numpyro.sample("z", dist.Normal().expand([len(age), 3]))
    links = intercepts + age[:, None] * slopes + z @ (sds[:, None] * factor).T
    good, bad = jax.nn.sigmoid(links[:, :2]).T
    numpyro.deterministic("ai", (good - bad) / (good + bad))

    def step(value: Any, trial: Any) -> tuple[Any, Any]:
        pe = trial[0] * (trial[1] - value)
        return value + jnp.where(pe > 0, good, bad) * pe, value

    values = jax.lax.scan(step, jnp.full(len(age), 0.5), (risky, reward))[1]
    log_odds = jnp.exp(links[:, 2]) * (values - 0.5) * (2 * risky - 1)
    numpyro.factor("choices", jnp.sum(free * jax.nn.log_sigmoid(log_odds)))


if __name__ == "__main__":
    trials, start = dict(np.load(sys.argv[1])), time.process_time()
    sampler = MCMC(NUTS(model), num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False)
    sampler.run(jax.random.PRNGKey(1), **{name: jnp.asarray(values) for name, values in trials.items()})
    draws = {
        name: np.asarray(values) for name, values in sampler.get_samples(True).items() if name not in ("z", "factor")
    }
    answer: dict[str, Any] = {
        name: {key: np.asarray(value).tolist() for key, value in row.items()} for name, row in summary(draws).items()
    }
    answer |= {
        "seconds": time.process_time() - start,
        "versions": f"NumPyro {numpyro.__version__}, JAX {jax.__version__}",
    }
    Path(sys.argv[2]).write_text(json.dumps(answer), encoding="utf-8")
