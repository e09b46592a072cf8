"""Runs the `railhead` command that the package holds."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these two, and the command's ranks would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    command = str(Path(__file__).parent / "bin" / "railhead")
    os.execv(command, [command, *sys.argv[1:]])


if __name__ == "__main__":
    main()
