"""Which of the settings for one key wins."""

from collections.abc import Iterable

from msgspec.structs import replace

from qdeck_daemon.core.site import Queue
from qdeck_protocol.request import Key, Setting

DEFAULT = "default"
QUEUE_DEFAULT = "queue default"
QUEUE_MAXIMUM = "queue maximum"
FROM_QUEUE = (QUEUE_DEFAULT, QUEUE_MAXIMUM)

SHAPE = frozenset({Key.NODES, Key.PROCS, Key.CORES})  # They replace each other.
_SHARED = dict.fromkeys(SHAPE, Key.NODES)
_OTHER_MEMORY = {Key.MEM: Key.PMEM, Key.PMEM: Key.MEM}


class Contests:
    """The settings for each key, weakest first. `procs` and `cores` are filed under `nodes`."""

    def __init__(self, settings: Iterable[Setting]) -> None:
        self.by_key: dict[Key, list[Setting]] = {}
        self._array_throttle: Setting | None = None
        for setting in settings:
            if setting.stored:
                self._append(setting)
            elif setting.key is Key.ARRAY:
                self._add_array(setting)
            else:
                self._displace_stored_memory(setting)
                self._append(setting)

    def winner(self, key: Key) -> Setting | None:
        """None if the key was never set, or was taken back."""
        rivals = self.by_key.get(key)
        return rivals[-1] if rivals and rivals[-1].value.strip() else None

    def overrule(self, setting: Setting) -> Setting:
        self._append(setting)
        return setting

    def add_defaults(self, queue: Queue) -> None:
        chosen = {key for key in _OTHER_MEMORY if self.winner(key)}
        for key, value in queue.defaults.items():
            default = Setting(key, value, QUEUE_DEFAULT)
            shared = _SHARED.get(key, key)
            if self.winner(shared):
                self.by_key[shared].insert(0, default)
            elif _OTHER_MEMORY.get(key) not in chosen:
                self._append(default)

    def _append(self, setting: Setting) -> None:
        self.by_key.setdefault(_SHARED.get(setting.key, setting.key), []).append(setting)

    def _add_array(self, setting: Setting) -> None:
        """`1-9%2` is two settings, and its throttle goes when another array replaces it."""
        indexes, percent, throttle = setting.value.partition("%")
        if indexes.strip() or not percent:
            self._append(setting)
            if self._array_throttle and self.winner(Key.THROTTLE) is self._array_throttle:
                self._append(replace(setting, key=Key.THROTTLE, value=""))
        if percent:
            self._array_throttle = replace(setting, key=Key.THROTTLE, value=throttle.strip() or "%")
            self._append(self._array_throttle)

    def _displace_stored_memory(self, setting: Setting) -> None:
        """The larger of `mem` and `pmem` is booked, so altering one must take back the other."""
        other = _OTHER_MEMORY.get(setting.key)
        if other and setting.value.strip() and (rival := self.winner(other)) and rival.stored:
            self._append(replace(setting, key=other, value=""))
