"""Plants harness faults and harmless habits in healthy runs, and counts how often the harness is blamed.

    python -m benchmarks.planted FILE... [--labels LABELS] [--conversations] [--seed N] [--each N] [--misses]

With labels, only the runs that did not fail are used. `--conversations` cuts chat transcripts into one trace a turn.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

from faultside_collector._files import read_runs
from tests.support.planting import conversations, faults, habits, trials


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--labels", type=Path, action="append", default=[])
    parser.add_argument("--conversations", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", type=int, help="give each run only this many faults, and as many habits")
    parser.add_argument("--misses", action="store_true")
    args = parser.parse_args()
    rows = (json.loads(line) for path in args.labels for line in path.read_text().splitlines())
    good = {row["run_id"] for row in rows if not row["failed"]}
    runs = (run for run in read_runs(args.files, sys.exit) if run.id in good or not args.labels)
    if args.conversations:
        score, planted, harmless = conversations.trial(runs, args.seed), conversations.FAULTS, conversations.HABITS
    else:
        score, planted, harmless = trials.trial(runs, args.seed, args.each), faults.FAULTS, habits.HABITS
    for title, names in (("Breaches", planted), ("Harmless variants", harmless)):
        blamed, tried = (sum(counts[name] for name in names) for counts in (score.blamed, score.tried))
        print(f"{title} blamed on the harness: {blamed:,} of {tried:,} ({blamed / tried:.2%})")
    changed = Counter(disguise for disguise, _, _ in score.changed)
    for disguise, count in score.disguised.items():
        print(f"Changed by the {disguise}: {changed[disguise]} of {count:,}")
    for name, count in Counter(name for name, _, _ in score.wrong).most_common():
        print(f"  {name}: {count} of {score.tried[name]} wrong")
    for each in (*score.wrong, *score.changed) if args.misses else ():
        print(*each, sep=" | ")


if __name__ == "__main__":
    main()
