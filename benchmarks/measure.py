"""Interleaved timing, so that a machine's changing load falls on all contenders alike."""

import statistics
import time


def interleaved(contenders, rounds=5, prepare=None, verify=None):
    """Median seconds by name. ``prepare(name)`` and ``verify(name)`` run untimed around each turn."""
    names = list(contenders)
    seconds = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            if prepare:
                prepare(name)
            start = time.perf_counter()
            contenders[name]()
            seconds[name].append(time.perf_counter() - start)
            if verify:
                verify(name)
    return {name: statistics.median(samples) for name, samples in seconds.items()}


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
