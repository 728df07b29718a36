"""A submission while its options are being read."""

from qdeck_daemon.dialects.options import Option
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault
from qdeck_protocol.request import Key, Setting
from qdeck_protocol.spelling import shortened

# Every setting carries its line, so a long one must not be stored many times over.
_LONGEST_KEPT_LINE = 400


class Draft(Record):
    altering: bool = False  # Then an empty value takes a setting back.
    settings: list[Setting] = []
    notes: list[str] = []
    utc_offset: int | None = None

    def check_value(self, value: str, option: Option, label: str = "") -> None:
        if not self.altering:
            require_value(value, option, label)

    def setting(self, key: Key, value: str, option: Option, label: str = "") -> Setting:
        self.check_value(value, option, label)
        label, origin = label or f"-{option.letter} ", option.origin
        line = origin.line if len(origin.line) <= _LONGEST_KEPT_LINE else label + value
        offset = self.utc_offset if key is Key.START_AFTER else None
        return Setting(key, value, origin.source, line, utc_offset=offset)

    def set(self, key: Key, value: str, option: Option, label: str = "") -> None:
        self.settings.append(self.setting(key, value, option, label))

    def last(self, key: Key) -> Setting | None:
        return next((each for each in reversed(self.settings) if each.key is key), None)

    def note(self, text: str, option: Option) -> None:
        self.notes.append(option.origin.note(text))

    def pass_over(self, what: str, option: Option) -> None:
        self.note(f"{shortened(what.strip())} is accepted, but has no effect in qdeck.", option)


def require_value(value: str, option: Option, label: str = "") -> None:
    if not value.strip():
        raise option.origin.refusal(
            Fault.USAGE,
            f"{label.strip() or f'-{option.letter}'} has an empty value. "
            "If a shell variable was meant to give it, that variable is not set.",
        )
