"""Searching and paging the tasks of one array, whichever scheduler runs them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Container

from qdeck_daemon.server.search import Word, read_search
from qdeck_protocol.calls import ListJobs
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobRow
from qdeck_protocol.pages import Page
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import count

_MOST_MATCHES = 1_000_000  # Tasks times terms; the server does nothing else meanwhile.


def find_tasks(
    number: int,
    every_task: Collection[int],
    query: ListJobs,
    matching: Callable[[Word], Container[int]],
    row_of: Callable[[int], JobRow],
) -> Page[JobRow]:
    """`every_task` is in ascending order. `matching` is asked about every field but `id`."""
    words, size = read_search(query.search), len(every_task)
    if sum(len(word.values) for word in words) > (most := max(1, _MOST_MATCHES // (size or 1))):
        raise Refusal(
            Fault.BAD_VALUE,
            f"A search among {size:,} tasks may have at most {count(most, 'term')}. Use fewer.",
        )
    tasks = list(every_task)
    for word in words:
        found = _named(number, tasks, word) if word.field == "id" else matching(word)
        tasks = [task for task in tasks if (task in found) != word.negated]
    offset = _offset(tasks, query)
    if query.descending:
        tasks.reverse()
    return Page([row_of(task) for task in tasks[offset : offset + query.limit]], len(tasks), offset)


def _named(number: int, tasks: list[int], word: Word) -> set[int]:
    named = [each.task for each in map(JobId.parse, word.values) if each.number == number]
    return set(tasks) if None in named else {task for task in named if task is not None}


def _offset(tasks: list[int], query: ListJobs) -> int:
    if query.after:
        return bisect_right(tasks, JobId.parse(query.after).task or 0)
    if query.around and (task := JobId.parse(query.around).task) is not None:
        place = bisect_left(tasks, task)
        if tasks[place : place + 1] == [task]:
            place = len(tasks) - 1 - place if query.descending else place
            return max(0, min(place - query.limit // 2, len(tasks) - query.limit))
    return query.offset
