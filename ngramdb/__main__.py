"""The `ngramdb` command's process: start fast, run one command, and exit."""

import gc
import io
import os
import sys


def main() -> None:
    # Nothing here multiplies matrices, and nothing that imports make is ever garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        from ngramdb.cli import run
    except KeyboardInterrupt:
        sys.exit(130)

    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    status = run()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    main()
