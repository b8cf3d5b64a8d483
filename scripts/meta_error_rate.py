"""False positives of the meta-analysis, beside those of the usual z test with the same variance between studies.

python scripts/meta_error_rate.py [SIMULATIONS]
"""

import sys

import numpy as np

from rlmem.classical.meta import pool


def main(simulations: int) -> None:
    random = np.random.default_rng(1)
    print("studies  tau  rlmem  z test")
    for studies in (2, 4, 10):
        for tau in (0, 1, 3):
            rejected = np.zeros(2)
            for _ in range(simulations):
                errors = random.uniform(0.6, 1.4, studies)
                pooled = pool("x", random.normal(0, np.hypot(errors, tau)), errors)
                usual_se = np.sum(1 / (errors**2 + pooled.heterogeneity["tau"] ** 2)) ** -0.5
                rejected += [pooled.random.p[0] < 0.05, abs(pooled.random.estimate[0] / usual_se) > 1.96]
            ours, usual = rejected / simulations
            print(f"{studies:7} {tau:4} {ours:6.1%} {usual:7.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
