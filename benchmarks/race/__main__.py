"""Measure the race: `python -m benchmarks.race [PART ...]`."""

import argparse
import logging
import multiprocessing
from functools import partial

from benchmarks.race.measures import competitors, cost, decisions, ranks, ties, verdicts


def main() -> None:
    parts = {part.__name__: part for part in (ranks, cost, verdicts, ties, decisions, competitors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all")
    parser.add_argument("--count", type=int, default=200, help="tables for each line; fewer where a search is slow")
    args = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(initializer=logging.disable) as pool:
        for name in args.parts or parts:
            for number, cells in enumerate(parts[name](partial(pool.map, chunksize=1), max(args.count, 8))):
                print("\n" * (not number) + f"| {' | '.join(cells)} |", flush=True)
                if not number:
                    print("|---" * len(cells) + "|")


if __name__ == "__main__":
    main()
