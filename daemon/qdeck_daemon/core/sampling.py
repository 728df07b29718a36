"""A run's use of CPU and memory over time, in a bounded number of samples."""

from qdeck_protocol.runs import Run, Sample, Usage

_MOST_SAMPLES = 120


def add_sample(run: Run, usage: Usage) -> None:
    """Keep a bounded history, by merging neighbours whenever it fills."""
    before, run.usage, samples = run.usage, usage, run.samples
    if usage.seconds <= before.seconds:
        return
    cores = max(0, usage.cpu_seconds - before.cpu_seconds) / (usage.seconds - before.seconds)
    sample = Sample(usage.seconds, round(cores, 2), usage.memory)
    step = usage.seconds / _MOST_SAMPLES
    if len(samples) > 1 and samples[-1].seconds - samples[-2].seconds < step:
        sample = _merged(samples[-2].seconds, samples.pop(), sample)
    samples.append(sample)
    if len(samples) > _MOST_SAMPLES:
        edges = [0.0, *(each.seconds for each in samples)]
        place = min(range(len(samples) - 2), key=lambda n: edges[n + 2] - edges[n])
        samples[place : place + 2] = [_merged(edges[place], samples[place], samples[place + 1])]


def _merged(begin: float, first: Sample, second: Sample) -> Sample:
    busy = first.cores * (first.seconds - begin) + second.cores * (second.seconds - first.seconds)
    cores = round(busy / (second.seconds - begin), 2)
    return Sample(second.seconds, cores, max(first.memory, second.memory))
