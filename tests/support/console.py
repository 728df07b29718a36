"""The console under test: real key presses, and assertions on the text of the screen."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual.strip import Strip

from qdeck_console.tui.app import Console
from tests.support.svg import screen_svg


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    def strips(self):
        """What the terminal shows, dialogs and notices included."""
        update = self.app.screen._compositor.render_update(
            full=True, screen_stack=self.app._background_screens
        )
        return [Strip.join(parts) for parts in update.strips]

    def lines(self):
        """Blank while a new screen has yet to be laid out."""
        strips = self.app.screen._compositor.render_strips()
        return [strip.text for strip in strips] or [""] * self.app.size.height

    def svg(self):
        return screen_svg(self.strips(), self.app.screen_stack[0].rich_style.bgcolor)

    def text(self):
        return "\n".join(self.lines())

    def line_with(self, text):
        return next((line for line in self.lines() if text in line), "")

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def type(self, text):
        await self.pilot.press(*text)

    async def click(self, text, times=1):
        await self.sees(text)
        y = self.lines().index(self.line_with(text))
        await self.pilot.click(offset=(self.lines()[y].index(text), y), times=times)

    async def until(self, condition, timeout=30):
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, f"It never came true on:\n{self.text()}"
            await asyncio.sleep(0.03)
        return value

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.text() for text in texts))

    async def sees_no(self, text):
        await self.until(lambda: text not in self.text())


@asynccontextmanager
async def open_console(cluster, size=(80, 24), **options):
    """`async with open_console(cluster) as console`; options go to `Console`."""
    app = Console(str(cluster.home), **options)
    async with app.run_test(size=size, notifications=True) as pilot:
        yield Driver(pilot)
