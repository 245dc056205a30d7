"""The limits that a container or a batch system has put on this process, through Linux's control groups."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

ROOT = Path("/")


def cpu_quota(root: Path = ROOT) -> float:
    """In cores."""
    quotas = [math.inf]
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
        quotas += [quota / period for quota, period in _numbers("cpu", files, root) if quota > 0]
    return min(quotas)


def memory_limit(root: Path = ROOT) -> float:
    """In bytes."""
    found = (_numbers("memory", [file], root) for file in ("memory.max", "memory.limit_in_bytes"))
    return min((limit for limits in found for (limit,) in limits), default=math.inf)


def _numbers(controller: str, files: list[str], root: Path) -> Iterator[list[int]]:
    """What the files hold, in each of the process's groups and their parents that sets a limit."""
    groups = []
    with suppress(OSError):
        groups = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    for _, controllers, path in groups:
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            for group in (own, *own.parents):
                folder = root / "sys/fs/cgroup" / controllers / group
                with suppress(OSError, ValueError):  # "max" is no limit
                    yield [int(word) for file in files for word in (folder / file).read_text().split()]
