"""A script that runs a command on the file `stdin`, and kills it when this script's stdin closes.

The OS closes that pipe whenever the parent exits, so even SIGKILL leaves no orphaned JVM.
"""

import os
import signal
import subprocess
import sys
import threading


def main() -> None:
    child = subprocess.Popen(sys.argv[1:], stdin=os.open("stdin", os.O_RDONLY))
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def kill_child_on_eof() -> None:
        os.read(sys.stdin.fileno(), 1)
        child.kill()

    threading.Thread(target=kill_child_on_eof, daemon=True).start()
    exit_code = child.wait()
    sys.exit(exit_code if exit_code >= 0 else 128 - exit_code)  # 128 + signal, as in a shell


if __name__ == "__main__":
    main()
