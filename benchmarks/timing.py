"""Timing and peak memory."""

import resource
import statistics
import threading
import time

import psutil


def race(contenders, rounds=5):
    """Median seconds of each callable, run in turn so that all share the machine's moods."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def peak_mb(run):
    """How far the resident memory rises during `run`, sampled every millisecond."""
    process, done = psutil.Process(), threading.Event()
    seen = [process.memory_info().rss]

    def watch():
        while not done.wait(0.001):
            seen.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = run()
        seen.append(process.memory_info().rss)
        del result
    finally:
        done.set()
        watcher.join()
    return (max(seen) - seen[0]) / 1e6


def system_share(run):
    """The share of CPU time spent in the operating system, which here means page faults."""
    before = resource.getrusage(resource.RUSAGE_SELF)
    run()
    after = resource.getrusage(resource.RUSAGE_SELF)
    system = after.ru_stime - before.ru_stime
    return system / (system + after.ru_utime - before.ru_utime)
