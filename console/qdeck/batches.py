"""Many jobs in one call, with an account of each however the call ends."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import cache

from qdeck.errors import PartlySubmitted, queued_words
from qdeck.job import Job
from qdeck.values import is_collection, wrong_type
from qdeck_console.commands import Surroundings
from qdeck_console.settings import output_settings
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Submission

IN_FLIGHT = 400  # Submissions sent together share a commit.
_LAST_ANSWERS_SECONDS = 3


def checked(job: Job) -> Job:
    if not isinstance(job, Job):
        raise Refusal(Fault.USAGE, 'Describe a job as qdeck.Job("COMMAND"), or use qsub("SCRIPT").')
    return job


def submissions_of(jobs: Iterable[Job]) -> list[Submission]:
    if not is_collection(jobs):
        raise wrong_type("The argument of submit_all", jobs, "Give a list, or use submit.")
    here, given, submissions = Surroundings.current(), list(jobs), []
    outputs = cache(output_settings)  # Each folder is looked at once.
    for place, job in enumerate(given):
        try:
            submissions.append(checked(job).submission(here, outputs))
        except Refusal as refusal:
            raise PartlySubmitted(place, refusal, [None] * len(given)) from None
    return submissions


async def submit_batch(
    submissions: list[Submission], submit: Callable[[Submission], Awaitable[str]]
) -> list[str]:
    ids: list[str | None] = [None] * len(submissions)
    unsent = list(reversed(range(len(submissions))))
    refusals, unanswered = dict[int, Refusal](), set[int]()

    async def keep_submitting() -> None:
        while unsent and not refusals:
            unanswered.add(place := unsent.pop())
            try:
                ids[place] = await submit(submissions[place])
            except Refusal as refusal:
                refusals[place] = refusal
                if refusal.fault is Fault.UNREACHABLE:
                    return
            unanswered.remove(place)

    senders = [asyncio.create_task(keep_submitting()) for _ in ids[:IN_FLIGHT]]
    try:
        if senders:
            await asyncio.wait(senders)
    except asyncio.CancelledError as interruption:
        unsent.clear()
        await asyncio.wait(senders, timeout=_LAST_ANSWERS_SECONDS)
        queued = [job for job in ids if job]
        span = f" The first is {queued[0]} and the last {queued[-1]}." if queued else ""
        words = queued_words(ids, len(unanswered))
        interruption.add_note(f"submit_all was interrupted. Of {len(ids):,}, {words}.{span}")
        raise
    finally:
        for sender in senders:
            sender.cancel()
    for sender in senders:
        sender.result()
    if refusals:
        raise PartlySubmitted(min(refusals), refusals[min(refusals)], ids, sorted(unanswered))
    return [job for job in ids if job]
