"""CPU time of `read_table` beside `pandas.read_csv`, on 300,000 trials saved in several ways."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import rlmem

ROWS = 300_000


def trials() -> pd.DataFrame:
    random, row = np.random.default_rng(0), np.arange(ROWS)
    return pd.DataFrame(
        {
            "id": row // 300,
            "trial": row % 300,
            "condition": random.choice(["old", "new"], ROWS),
            "picture": [f"img_{number}.png" for number in random.integers(0, 400, ROWS)],
            "hit": random.integers(0, 2, ROWS),
            "rt": random.lognormal(-0.5, 0.3, ROWS),
            "pe": random.normal(size=ROWS),
        }
    )


def seconds(read: Callable[[], object]) -> float:
    times = []
    for _ in range(7):
        start = time.process_time()
        read()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    data = trials()
    short = data.round(3)
    cases = {
        "Three decimals": (short, {}),
        "All decimals": (data, {}),
        "With blanks and accents": (data.assign(rt=data.rt.mask(data.rt > 1), condition="müde"), {}),
        "Every cell quoted": (data, {"quoting": 1}),
        "Decimal commas": (short, {"sep": ";", "decimal": ","}),
        "Ten times the rows": (pd.concat([short] * 10), {}),
    }
    print("| File | rlmem (s) | pandas (s) | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "trials.csv"
        for name, (table, dialect) in cases.items():
            table.to_csv(file, index=False, na_rep="NA", **dialect)
            ours, theirs = seconds(partial(rlmem.read_table, file)), seconds(partial(pd.read_csv, file, **dialect))
            print(f"| {name} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.1f} |")


if __name__ == "__main__":
    main()
