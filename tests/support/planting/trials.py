"""Plants each fault and each habit in each run, and counts who was blamed."""

import random
from collections import Counter
from dataclasses import dataclass, field

from faultside_collector._assembly import assemble
from tests.support.planting.disguises import ciphered, skewed
from tests.support.planting.draft import Draft, Inapplicable, is_plain, steps_of
from tests.support.planting.faults import FAULTS, has_data
from tests.support.planting.habits import HABITS
from tests.support.traces import strict


@dataclass
class Score:
    tried: Counter = field(default_factory=Counter)
    blamed: Counter = field(default_factory=Counter)
    """By fault or habit."""
    wrong: list = field(default_factory=list)
    changed: list = field(default_factory=list)
    """Variants whose blame changed under a disguise."""
    disguised: Counter = field(default_factory=Counter)

    def count(self, name, run_id, blamed, expected, verdict):
        self.tried[name] += 1
        self.blamed[name] += blamed
        if blamed != expected:
            self.wrong.append((name, run_id, verdict.root_cause.summary if verdict.root_cause else verdict.outcome))

    def share(self, names):
        return sum(self.blamed[name] for name in names) / sum(self.tried[name] for name in names)


def trial(runs, seed=0, each=None):
    """`each` limits how many faults and how many habits a run gets, drawn at random."""
    classifier, score = strict(), Score()

    def judge(steps):
        verdict = classifier.verdict(assemble("variant", steps))
        return verdict.fault_side == "harness", verdict

    def variant(steps, change, key, stranger):
        draft = Draft(steps, random.Random(key), stranger)
        change(draft)
        return draft.steps

    strangers = {}
    for run in runs:
        rng = random.Random(f"{seed}{run.id}")
        plain = steps_of(run)
        if not any(plain) or judge(plain)[1].outcome not in ("ok", "recovered"):
            continue
        foreign = ciphered(plain, random.Random(seed))
        calls = [
            [c for c in assemble("", steps).calls if is_plain(c, False) and has_data(c)] for steps in (plain, foreign)
        ]
        stranger = next((strangers[c.name] for c in calls[0] if c.name in strangers), (None, None))
        for changes, expected in ((FAULTS, True), (HABITS, False)):
            for name in rng.sample(sorted(changes), each) if each else changes:
                key = f"{seed}{run.id}{name}"
                try:
                    steps = variant(plain, changes[name], key, stranger[0])
                    translated = variant(foreign, changes[name], key, stranger[1])
                except Inapplicable:
                    continue
                blamed, verdict = judge(steps)
                score.count(name, run.id, blamed, expected, verdict)
                for disguise, disguised in (("cipher", translated), ("skew", skewed(steps, rng.choice([-2, 2])))):
                    score.disguised[disguise] += 1
                    if judge(disguised)[0] != blamed:
                        score.changed.append((disguise, name, run.id))
        if len(calls[0]) == len(calls[1]):
            strangers |= {pair[0].name: pair for pair in zip(*calls, strict=True)}
    return score
