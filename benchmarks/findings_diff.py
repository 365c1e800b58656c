"""The verdicts that a change alters, and the findings that it gains and loses.

    python benchmarks/findings_diff.py [--base REF] [FILE...]

Classifies the files, by default the recorded runs in tests/recorded, with the code at REF and with the working tree.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("sdk", "collector", "classifier", "console")


def classify(tree, files):
    """Each run's verdict, by its id. Files may share an id, so a repeat is numbered."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(str(tree / package) for package in PACKAGES)}
    verdicts, seen = {}, Counter()
    for file in files:
        command = [sys.executable, "-m", "faultside_console", "classify", "--json", file]
        done = subprocess.run(command, env=env, capture_output=True, check=False)
        if not done.stdout:
            sys.exit(f"The code in {tree} gave no verdicts on {file}:\n{done.stderr.decode(errors='replace')}")
        for verdict in map(json.loads, done.stdout.splitlines()):
            seen[name := verdict["run_id"]] += 1
            verdicts[name if seen[name] == 1 else f"{name}#{seen[name]}"] = verdict
    return verdicts


def headline(verdict):
    if verdict is None:
        return "no run"
    parts = verdict["outcome"], verdict["fault_side"], verdict["root_cause"] and verdict["root_cause"]["mode"]
    return " ".join(filter(None, parts))


def findings(verdict):
    """By what and where, since a summary may be reworded."""
    found = verdict["findings"] if verdict else ()
    return {(each["mode"], each["fault_side"], each["span_id"], each["message_index"]): each for each in found}


def differences(before, after):
    if headline(before) != headline(after):
        yield "verdict", f"{headline(before)} -> {headline(after)}"
    old, new = findings(before), findings(after)
    for kind, these, those in (("lost", old, new), ("gained", new, old)):
        yield from ((kind, f"{key[0]}: {each['summary']!r}") for key, each in these.items() if key not in those)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--base", default="HEAD", metavar="REF", help="the commit to compare with (default: HEAD)")
    parser.add_argument("files", nargs="*", metavar="FILE", default=[ROOT / "tests/recorded"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as base:
        archive = subprocess.run(["git", "archive", options.base, *PACKAGES], cwd=ROOT, stdout=subprocess.PIPE)
        if archive.returncode:
            sys.exit(archive.returncode)
        subprocess.run(["tar", "-x", "-C", base], input=archive.stdout, check=True)
        before = classify(Path(base), options.files)
    after, totals = classify(ROOT, options.files), Counter()
    for name, verdict in (before | after).items():
        if changed := list(differences(before.get(name), after.get(name))):
            print(f"{name!r} of {verdict['service']!r}", *(f"  {kind:8}{what}" for kind, what in changed), sep="\n")
            totals.update(kind for kind, _ in changed)
    print(f"{len(after)} runs. Verdicts changed: {totals['verdict']}.", end=" ")
    print(f"Findings gained: {totals['gained']}, lost: {totals['lost']}.")


if __name__ == "__main__":
    main()
