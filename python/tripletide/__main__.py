"""The `tripletide` command."""

import signal
import sys

from ._native import command


def main() -> None:
    # Python's own handler would only note Ctrl-C until the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(command(sys.executable, sys.argv))


if __name__ == "__main__":
    main()
