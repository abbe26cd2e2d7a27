"""Which files a process on this machine has open for writing. Only Linux tells."""

import os
import signal
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from stat import S_IWUSR
from typing import NamedTuple

# These refuse a lease whenever their server has granted none, so there a refusal proves nothing.
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb")


class WritingProcess(NamedTuple):
    # 0 for one that this account may not see.
    pid: int = 0
    program: str = ""

    def __str__(self) -> str:
        return f"{self.program} (process {self.pid})" if self.pid else "another process"


def writers_of(paths: Iterable[str]) -> dict[str, list[WritingProcess]]:
    """A lease answers for every account, but only the file's owner may ask. /proc shows this account's processes."""
    if sys.platform != "linux":
        return {}
    suspects = {path: is_open for path in paths if (is_open := _lease_is_refused(path)) is not False}
    if not suspects:
        return {}
    seen, on_network, found = _open_for_writing(), _network_devices(), {}
    for path, is_open in suspects.items():
        with suppress(OSError):
            status = Path(path).stat()
            if processes := seen.get((status.st_dev, status.st_ino)):
                found[path] = sorted(processes)
            elif is_open and status.st_dev not in on_network:
                found[path] = [WritingProcess()]
    return found


def _lease_is_refused(path: str) -> bool | None:
    """None if the system will not say. See "Leases" in fcntl(2)."""
    import fcntl

    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        # A writer that comes during the lease is announced by SIGIO, which would end this process. SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        # Closing is not enough if another thread has just forked.
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return False


def _open_for_writing() -> dict[tuple[int, int], set[WritingProcess]]:
    """By device and inode."""
    found = defaultdict(set)
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended, or is another account's.
            process = WritingProcess(int(folder.name), (folder / "comm").read_text(errors="replace").strip())
            for link in (folder / "fd").iterdir():
                with suppress(OSError):
                    # The link's own permissions are the mode in which the file was opened.
                    if link.lstat().st_mode & S_IWUSR and link.readlink().is_absolute():
                        status = link.stat()
                        found[status.st_dev, status.st_ino].add(process)
    return found


def _network_devices() -> set[int]:
    devices = set()
    with suppress(OSError):
        for mount in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
            if mount.partition(" - ")[2].startswith(_NETWORK_FILE_SYSTEMS):
                major, minor = mount.split()[2].split(":")
                devices.add(os.makedev(int(major), int(minor)))
    return devices
