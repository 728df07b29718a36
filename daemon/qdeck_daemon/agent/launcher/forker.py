"""A small program that forks for the launcher, whose own forks would cost far more.

It is sent descriptors, and makes a child for each set. The first is the child's channel: there the
child gives its process id, reads a list of system calls, and reports each step as it begins it.
The channel closes when the last call has started a program. A fork costs by what is loaded, so
this imports little. After an upgrade an older launcher may start it, so it must keep reading
what released launchers send.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import errno
import fcntl
import marshal
import os
import warnings  # noqa: F401  # For execvpe, which may no longer be allowed to load it.

LINE = 3  # The descriptor that leads to the launcher.
NUMBER = 4  # The bytes of a process id or a length.
FAILED = 255  # In place of a step. Followed by the error's number, and 1 if there is no home.
_MOST_DESCRIPTORS = 4
_CLONE_PARENT = 0x8000
_STACK = 512 * 1024


def close_the_rest(last_kept: int) -> None:
    # A Python built without close_range tries every number up to the bound.
    os.closerange(last_kept + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)


def _put(path: bytes, value: bytes) -> None:
    os.write(os.open(path, os.O_WRONLY), value)


def _redirect(target: int, path: bytes, flags: int) -> None:
    os.dup2(os.open(path, flags, 0o666), target)


_CALLS = dict(vars(os), put=_put, redirect=_redirect, ioctl=fcntl.ioctl)


def _follow_order(channel: int, *streams: int) -> None:
    os.close(LINE)  # Held by a stuck child, it would hide the forker's death.
    os.setsid()
    for target, source in enumerate(streams):
        os.dup2(source, target)
    os.write(channel, os.getpid().to_bytes(NUMBER))
    size, order = int.from_bytes(os.read(channel, NUMBER)), b""
    while len(order) < size and (more := os.read(channel, size)):
        order += more
    home, calls = marshal.loads(order)
    try:
        for step, name, arguments in calls:
            os.write(channel, step)
            _CALLS[name](*arguments)
    except (OSError, ValueError) as error:
        number = getattr(error, "errno", errno.EINVAL)
        lacks_home = number == errno.ENOENT and not os.path.exists(home)
        os.write(channel, bytes([FAILED, number, lacks_home]))


def main() -> None:
    close_the_rest(LINE)
    # Python ignores these, and jobs would inherit that.
    for number in _signal.SIGPIPE, _signal.SIGXFSZ:
        _signal.signal(number, _signal.SIG_DFL)
    line, given = _socket.socket(fileno=LINE), list[int]()

    def child() -> None:
        try:
            _follow_order(*given)
        finally:
            os._exit(127)

    # Unlike fork, clone can make the launcher the parent, which then hears how the job ends.
    clone, entry = ctypes.PyDLL(None, use_errno=True).clone, ctypes.PYFUNCTYPE(None)(child)
    top = ctypes.byref(ctypes.create_string_buffer(_STACK), _STACK)
    room = _socket.CMSG_SPACE(_MOST_DESCRIPTORS * ctypes.sizeof(ctypes.c_int))
    while rights := line.recvmsg(1, room, _socket.MSG_CMSG_CLOEXEC)[1]:
        given = memoryview(rights[0][2]).cast("i").tolist()
        if clone(entry, top, _CLONE_PARENT, None) < 0:
            os.write(given[0], (-ctypes.get_errno()).to_bytes(NUMBER, signed=True))
        for descriptor in given:
            os.close(descriptor)


if __name__ == "__main__":
    main()
