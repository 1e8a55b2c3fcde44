"""Time ngramdb beside KenLM and NLTK, and print the speed table as Markdown.

Corpora have one sentence a line, already tokenised. KENLM_BIN names the folder with `lmplz` and
`build_binary`; the `benchmark` extra installs the Python peers.
"""

import argparse
import tempfile
from pathlib import Path

from measuring.calls import Calls
from measuring.growing import Growing
from measuring.peers import Peers
from measuring.tools import prepare, print_header, unpacked

PARTS = [
    "building",
    "updating",
    "scoring",
    "compiled",
    "predicting",
    "exporting",
    "starting",
    "collocating",
    "single",
    "in_sql",
    "generating",
]
CALLS = ["one_at_a_time", "compact", "top_ten", "suggesting"]
GROWING = ["shard_by_shard", "long_run", "other_ways_in"]  # These need --large.
EVERY = PARTS + CALLS + GROWING


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--large", type=Path, nargs="+", help="shards that make a larger corpus")
    parser.add_argument("--orders", type=int, nargs="+", default=[3, 5])
    parser.add_argument("--only", choices=EVERY, nargs="+", default=EVERY)
    arguments = parser.parse_args()
    print(prepare())
    print_header("#", "Work", "Order", "ngramdb", "Peer", "Ratio")
    for order in arguments.orders:
        with tempfile.TemporaryDirectory() as folder:
            small = unpacked([arguments.corpus], Path(folder, "small.txt"))
            test = unpacked([arguments.test], Path(folder, "test.txt"))
            large = arguments.large and unpacked(arguments.large, Path(folder, "large.txt"))
            peers = Peers(order, small, large, test)
            growing = arguments.large and Growing(order, arguments.large, test)
            calls = Calls(peers)
            for part in arguments.only:
                if owner := growing if part in GROWING else calls if part in CALLS else peers:
                    getattr(owner, part)()


if __name__ == "__main__":
    main()
