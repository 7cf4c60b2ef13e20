"""Contenders take turns in one run, so that the machine's drift reaches all alike."""

import statistics
import time

from tabulate import tabulate


def median_seconds(contenders, rounds):
    """For each of a dict of functions."""
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(0.05)  # Lets the last contender's threads go idle.
            started = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(values) for name, values in times.items()}


def print_table(rows):
    """Dicts with the same keys, as Markdown."""
    rounded = [
        {key: float(f"{cell:.3g}") if isinstance(cell, float) else cell for key, cell in row.items()} for row in rows
    ]
    print(f"\n{tabulate(rounded, 'keys', 'github')}", flush=True)
