"""Contenders take turns in one run, so that the machine's drift reaches all alike."""

import statistics
import time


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
    """Dicts with the same keys, as Markdown. Each is printed as it comes."""
    for index, row in enumerate(rows):
        if not index:
            print(f"\n| {' | '.join(row)} |\n{'| --- ' * len(row)}|")
        cells = (f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else cell for cell in row.values())
        print(f"| {' | '.join(cells)} |", flush=True)
