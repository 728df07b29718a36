"""CPU and memory over time, against what the job asked for."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence

from qdeck_console.presenting import gpu_words, seconds_run, short_duration, tally_words
from qdeck_console.tui.layout import fit, paragraph, spread
from qdeck_console.tui.looks import Line, Looks
from qdeck_protocol.jobs import JobDetail, JobRow
from qdeck_protocol.runs import Run
from qdeck_protocol.text import count
from qdeck_protocol.units import duration_words, size_words

_AXIS = 9
_TALLEST = 20


def columns(times: Sequence[float], values: Sequence[float], width: int) -> list[float]:
    """The highest value in each equal span of time; a value holds since the time before it."""
    step = times[-1] / width
    last = len(times) - 1
    spans = (
        (min(last, bisect_right(times, x * step)), bisect_left(times, (x + 1) * step))
        for x in range(width)
    )
    return [max(values[first : max(first, end) + 1]) for first, end in spans]


def usage_lines(
    looks: Looks, detail: JobDetail, now: float, width: int, height: int, measured: bool = True
) -> list[Line]:
    row = detail.row
    if row.tasks:
        words = f"{tally_words(row)}. Open a task to see its CPU and memory over time."
        return paragraph(looks, words, width, "muted")
    if not detail.runs:
        words = "never started" if row.state.ended else "has not started"
        return paragraph(looks, f"The job {words}, so it has used nothing.", width, "muted")
    run = detail.runs[-1]
    if not (measured or run.usage.cpu_seconds or run.usage.memory_peak):
        words = "This cluster has given no figures for the job's use of CPU and memory."
        return [_time_line(looks, row, now, width), [], *paragraph(looks, words, width, "muted")]
    cpu, memory = _cpu_title(looks, row, run), _memory_title(looks, row, run)
    head = [_time_line(looks, row, now, width), *[_gpu_title(looks, row, run)] * bool(row.gpus)]
    if not run.samples:
        words = "It ended too soon to be charted." if run.ending else "No measurement has come yet."
        return [*head, cpu, memory, [], *paragraph(looks, words, width, "muted")]
    times = [sample.seconds for sample in run.samples]
    span, tall = max(1, width - _AXIS - 1), max(2, min(_TALLEST, (height - 5 - len(head)) // 2))
    cores = columns(times, [sample.cores for sample in run.samples], span)
    sizes = columns(times, [sample.memory for sample in run.samples], span)
    key = f"{looks.glyphs.down * 3} asked for".center(span - 4)
    ends = (
        looks.text(" " * (_AXIS + 1) + "0", "muted"),
        looks.text(short_duration(times[-1]), "muted"),
    )
    return [
        *head,
        [],
        cpu,
        *_chart(looks, cores, row.cores, tall, "cores", lambda top: f"{round(top, 1):g}"),
        [],
        memory,
        *_chart(looks, sizes, row.memory, tall, "memory", lambda top: size_words(int(top))),
        spread([ends[0], looks.text(key, "warning")], [ends[1]], width),
    ]


def _title(looks: Looks, label: str, colour: str, words: str) -> Line:
    return [looks.text(fit(label, _AXIS + 1), f"{colour} bold"), looks.text(words)]


def _time_line(looks: Looks, row: JobRow, now: float, width: int) -> Line:
    used = seconds_run(row, now)
    if not row.walltime:
        return _title(looks, "Time", "text", f"{duration_words(used)}, with no limit")
    words = f"{short_duration(used)} of {short_duration(row.walltime)} "
    part = used / row.walltime
    bar = looks.bar(part, max(0, width - _AXIS - 1 - len(words)), "bad" if part > 0.9 else "good")
    return [*_title(looks, "Time", "text", words), *bar]


def _cpu_title(looks: Looks, row: JobRow, run: Run) -> Line:
    busy = run.usage.cpu_seconds / run.usage.seconds if run.usage.seconds else 0
    words = f"{busy:.1f} of {count(row.cores, 'core')} busy on average ({busy / row.cores:.0%})"
    return _title(looks, "CPU", "cores", words)


def _gpu_title(looks: Looks, row: JobRow, run: Run) -> Line:
    usage, booked = run.usage, gpu_words(row.gpus)
    words = f"{booked} booked; no use has been measured"
    if usage.gpu_busy or usage.gpu_memory_peak:
        words = f"{usage.gpu_busy:.1f} of {booked} busy at the last measurement"
        words += f", {size_words(usage.gpu_memory_peak)} at most" * bool(usage.gpu_memory_peak)
    return _title(looks, "GPUs", "gpus", words)


def _memory_title(looks: Looks, row: JobRow, run: Run) -> Line:
    peak = run.usage.memory_peak
    words = f"{size_words(peak)} at most" if peak else "not measured"
    if row.memory:
        words += f", of {size_words(row.memory)}" + f" ({peak / row.memory:.0%})" * bool(peak)
    return _title(looks, "Memory", "memory", words + "; none was asked for" * (not row.memory))


def _chart(
    looks: Looks,
    values: list[float],
    asked: int,
    height: int,
    colour: str,
    label: Callable[[float], str],
) -> list[Line]:
    top = max(asked, *values) or 1
    asked_row = min(height - 1, int((1 - asked / top) * height)) if asked else None
    labels = {height - 1: "0", 0: label(top)} | (
        {} if asked_row is None else {asked_row: label(asked)}
    )
    lines = []
    for y, text in enumerate(looks.chart([value / top for value in values], height)):
        line = [looks.text(fit(labels.get(y, ""), _AXIS - 1, right=True), "muted")]
        line.append(looks.text(" │", "faint"))
        if y == asked_row:
            ruler = looks.text(looks.glyphs.down, "warning")
            line += [ruler if cell == " " else looks.text(cell, colour) for cell in text]
        else:
            line.append(looks.text(text, colour))
        lines.append(line)
    return lines
