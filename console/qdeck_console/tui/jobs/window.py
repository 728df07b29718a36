"""The part of a long job list that the console holds, and a cursor that stays on its job."""

from msgspec.structs import replace

from qdeck_protocol.calls import MAX_PAGE_ROWS, ListJobs
from qdeck_protocol.jobs import JobRow
from qdeck_protocol.pages import Page

_SCREENS_HELD = 5


class Window:
    """Places count from the top of the whole list. After any change, watch `query` again."""

    def __init__(self, query: ListJobs) -> None:
        self.query = query
        self.page: Page[JobRow] | None = None
        self.height = 10
        self.top = 0
        self.cursor = 0
        self._job = ""  # Under the cursor; empty while its row is being fetched.
        # Until someone moves the cursor the list shows its top, wherever the first job goes.
        self._chosen = False
        self._relisted = False
        self._aim()

    @property
    def total(self) -> int:
        return self.page.total if self.page else 0

    def row(self, place: int) -> JobRow | None:
        if self.page and 0 <= place - self.page.offset < len(self.page.rows):
            return self.page.rows[place - self.page.offset]
        return None

    @property
    def selected(self) -> JobRow | None:
        return self.row(self.cursor)

    @property
    def in_view(self) -> range:
        return range(self.top, min(self.top + self.height, self.total))

    def resize(self, height: int) -> None:
        self.height = max(1, height)
        self._settle()

    def move_to(self, place: int) -> None:
        self.cursor, self._chosen = place, True
        self._settle()

    def go_to_job(self, job: str) -> None:
        self._job, self._chosen, self._relisted = job, True, True
        self.query = replace(self.query, around=job, offset=0)

    def rewind(self) -> None:
        self.cursor, self._chosen = 0, False
        self._settle()
        self._aim()

    def relist(self, query: ListJobs) -> None:
        """Take another filter or order. The rows on screen stay until the new ones come."""
        around = self._job if self._chosen else ""
        self.query = replace(query, around=around, offset=0)
        self._job, self._relisted = around, True

    def take(self, page: Page[JobRow]) -> None:
        places = (place for place, row in enumerate(page.rows, page.offset) if row.id == self._job)
        place = next(places, None)
        if place is None and self._chosen and self._job and self.query.around != self._job:
            self._aim()  # The job has left the rows that are held; it may still be in the list.
            return
        self.page = page
        if place is not None and (self._chosen or place < self.height):
            self.top = 0 if place < self.height else self.top + place - self.cursor
            self.cursor = place
        elif self._relisted or not self._chosen:
            self.top = self.cursor = 0
        self._relisted = False
        self._settle()

    def _settle(self) -> None:
        self.cursor = max(0, min(self.cursor, self.total - 1))
        self.top = min(self.cursor, max(self.top, self.cursor - self.height + 1))
        self.top = max(0, min(self.top, self.total - self.height))
        if self._relisted:
            return
        self._job = self.selected.id if self.selected else ""
        first = max(0, self.top - self.height)
        last = min(self.total, self.top + 2 * self.height) - 1
        short = self.total and not (self.row(first) and self.row(last))
        if short or self.query.limit != self._limit:
            self._aim()

    @property
    def _limit(self) -> int:
        return min(self.height * _SCREENS_HELD, MAX_PAGE_ROWS)

    def _aim(self) -> None:
        self.query = replace(
            self.query,
            around=self._job if self._chosen else "",
            offset=max(0, self.cursor - self._limit // 2),
            limit=self._limit,
        )
