"""`python -m tailrace` turns into the `tailrace` command that the package holds."""

import os
import signal
import sys
from pathlib import Path

from tailrace import _native

if __name__ == "__main__":
    # In an editable install, only the compiled files lie together.
    command = Path(_native.__file__).parent / "bin" / "tailrace"
    # Python ignores these two, and the command and its children would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(command, (command, *sys.argv[1:]))
    except OSError as error:
        sys.exit(f"tailrace: cannot run {command}: {error.strerror}")
