import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")

KEPT_MEGABYTES = """
import psutil
from facetasks.runtime.memory import keep_freed_memory

keep_freed_memory()
before = psutil.Process().memory_info().rss
len(b"x" * (48 * 2**20))
print((psutil.Process().memory_info().rss - before) / 2**20)
"""


def kept_megabytes(**variables):
    return float(subprocess.check_output([sys.executable, "-c", KEPT_MEGABYTES], env=os.environ | variables))


def test_freed_memory_is_kept_for_the_next_tensor():
    assert kept_megabytes() > 40


def test_a_users_own_allocator_settings_stand():
    assert kept_megabytes(MALLOC_TRIM_THRESHOLD_="1000000", MALLOC_TOP_PAD_="0") < 8
