"""Kill, interrupt and starve a store's writers, then crowd it with processes.

After each blow the store must pass `check`, hold each source whole or not at all, and have every
add that was acknowledged.
"""

import argparse
import logging
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

from ngramdb import Store, StoreError

SENTENCES_A_FILE = 4000
FILES = 4
LARGEST_LOG = 64e6
processes = multiprocessing.get_context("fork")


def require(condition: object, message: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {message}")


def prepare() -> None:
    """Each sentence starts with its file's mark, so a part of a source cannot go unnoticed."""
    for name in [*(f"file{number}" for number in range(FILES)), "merged"]:
        words = [f"w{int(random.paretovariate(0.3)) % 5000}" for _ in range(9 * SENTENCES_A_FILE)]
        lines = (" ".join([name, *words[at : at + 9]]) for at in range(0, len(words), 9))
        Path(name).write_text("\n".join(lines))
    with Store("other.db") as other:
        other.ingest("merged")


def stored_files(store: Store) -> list[str]:
    return [Path(source.name).name for source in store.sources() if source.name != "added"]


def work(action: str, acknowledged: Synchronized, size_limit: int | None) -> None:
    """Repeat one kind of change, with an add between each two, until stopped."""
    if size_limit:  # Writes past the limit fail, as they do on a full disk.
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Store("stress.db") as store:
            for _ in range(50):
                names = ["merged"] if action == "merge" else ["file0", "file1"]
                names = ["file2", "file3"] if action == "remove" else names
                if present := set(names) & set(stored_files(store)):
                    store.remove(*present)
                else:
                    store.merge("other.db") if action == "merge" else store.ingest(*names)
                store.add("acknowledged sentence")
                acknowledged.value += 1
    except KeyboardInterrupt:
        os._exit(130)
    except StoreError:
        os._exit(28)


def verify(acknowledged: Synchronized, after: str) -> None:
    with Store("stress.db") as store:
        require(store.check().ok, f"check after {after}")
        present = stored_files(store)
        for name in [*(f"file{number}" for number in range(FILES)), "merged"]:
            whole = SENTENCES_A_FILE * (name in present)
            require(store.count(name) == whole, f"{name} is half stored after {after}")
        # One add may have been committed in the instant before it could be acknowledged.
        extra = store.count("acknowledged") - acknowledged.value
        require(extra in (0, 1), f"an acknowledged add is lost after {after}")
        acknowledged.value += extra


def blows(kills: int) -> None:
    acknowledged, endings = processes.Value("q", 0, lock=False), Counter()
    with Store("stress.db") as store:
        store.add("first sentence")
    others = max(kills // 10, 3)
    for number, blow in enumerate(["kill"] * kills + ["interrupt", "full disk"] * others):
        action = ("ingest", "remove", "merge")[number % 3]
        limit = random.randint(40_000, 400_000) if blow == "full disk" else None
        worker = processes.Process(target=work, args=(action, acknowledged, limit))
        worker.start()
        if blow != "full disk":
            time.sleep(random.uniform(0.02, 0.5))
            os.kill(worker.pid, signal.SIGKILL if blow == "kill" else signal.SIGINT)
        worker.join()
        # Python drops an interrupt that lands in a finaliser; the worker then runs to its end.
        expected = {"kill": [-signal.SIGKILL], "interrupt": [130, 0], "full disk": [28]}[blow]
        require(worker.exitcode in expected, f"{blow} in {action} ended with {worker.exitcode}")
        verify(acknowledged, f"{blow} in {action}")
        endings[blow] += worker.exitcode != 0
    print(f"survived {dict(endings)}, with {acknowledged.value} acknowledged adds all there")


def write_until(deadline: float, done: Synchronized) -> None:
    with Store("crowd.db") as store:
        while time.time() < deadline:
            store.add(f"red fox\nred hen w{random.randrange(5000)}")
            done.value += 1


def copy_and_write_until(deadline: float, done: Synchronized) -> None:
    """Reading the file's bytes drops every POSIX lock that this process has on it."""

    def read_bytes() -> None:
        while time.time() < deadline:
            with open("crowd.db", "rb") as file:
                file.read(1 << 16)
            time.sleep(0.001)

    threading.Thread(target=read_bytes, daemon=True).start()
    write_until(deadline, done)


def read_until(deadline: float, done: Synchronized) -> None:
    with Store("crowd.db") as store:
        model = store.model("mle")
        while time.time() < deadline:
            require(model.probability("fox", "red") == 0.5, "a reader saw half an add")
            done.value += 1


def crowd(seconds: float, size: int) -> None:
    with Store("crowd.db") as store:
        store.add("red fox\nred hen")
    deadline = time.time() + seconds
    jobs: list[Callable[..., None]] = [copy_and_write_until, *[write_until] * (size - 1)]
    jobs += [read_until] * size
    done = [processes.Value("q", 0, lock=False) for _ in jobs]
    workers = [
        processes.Process(target=job, args=(deadline, own))
        for job, own in zip(jobs, done, strict=True)
    ]
    for worker in workers:
        worker.start()
    largest_log = 0
    while time.time() < deadline:
        with suppress(FileNotFoundError):
            largest_log = max(largest_log, os.path.getsize("crowd.db-wal"))
        time.sleep(0.01)
    for worker in workers:
        worker.join()
    require(not any(worker.exitcode for worker in workers), "a reader or a writer failed")
    adds, reads = [own.value for own in done[:size]], sum(own.value for own in done[size:])
    with Store("crowd.db") as store:
        require(store.count("red fox") == sum(adds) + 1 and store.check().ok, "the totals")
    print(
        f"{size} writers made {min(adds)} to {max(adds)} adds each and {size} readers {reads:,} "
        f"reads, with exact totals and a log of at most {largest_log / 1e6:.0f} MB"
    )
    require(2 * min(adds) >= max(adds), "the writers' turns are not fair")
    require(largest_log < LARGEST_LOG, "the log has grown too large")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--crowd", type=int, default=16, help="writers, and as many readers")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    random.seed(arguments.seed)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        prepare()
        blows(arguments.kills)
        crowd(arguments.seconds, arguments.crowd)


if __name__ == "__main__":
    main()
