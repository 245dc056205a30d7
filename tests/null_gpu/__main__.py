"""usage: python -m tests.null_gpu COMMAND [ARGUMENT ...]

Run a command with one null GPU.
"""

import os
import sys

from tests import null_gpu

if len(sys.argv) < 2:
    sys.exit(__doc__)
if not null_gpu.can_be_built():
    sys.exit("The null GPU needs Linux, gcc, and torch's build for CUDA 13.")
os.execvpe(sys.argv[1], sys.argv[1:], os.environ | null_gpu.environment())
