"""The one way a request is turned down."""

from enum import StrEnum


class Fault(StrEnum):
    """The kind of a refusal; dialects choose their exit codes by it."""

    USAGE = "usage"
    BAD_VALUE = "bad_value"
    BAD_PATH = "bad_path"
    BAD_ARRAY = "bad_array"
    BAD_DEPENDENCY = "bad_dependency"
    BAD_JOB_ID = "bad_job_id"
    BAD_SETTINGS = "bad_settings"
    BAD_MESSAGE = "bad_message"
    UNKNOWN_JOB = "unknown_job"
    UNKNOWN_NODE = "unknown_node"
    UNKNOWN_QUEUE = "unknown_queue"
    UNKNOWN_RESOURCE = "unknown_resource"
    TOO_BIG = "too_big"
    WRONG_STATE = "wrong_state"
    FIXED_WHILE_RUNNING = "fixed_while_running"
    NOT_ALLOWED = "not_allowed"
    UNREACHABLE = "unreachable"
    SERVER_TROUBLE = "server_trouble"


class Refusal(Exception):
    """Carries whole sentences that name the cause and the fix; never shown with a traceback."""

    def __init__(self, fault: Fault, text: str) -> None:
        super().__init__(text)
        self.fault = fault
        self.text = text

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle would call it with its text alone, and a process pool hangs on that error."""
        return type(self).__new__, (type(self), self.text), vars(self)
