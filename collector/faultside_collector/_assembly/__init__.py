"""Builds a run and its edges from steps that arrived in any order."""

from collections.abc import Iterable, Sequence

from faultside_collector._assembly.agents import find_agents, settle_agents
from faultside_collector._assembly.calls import link_calls
from faultside_collector._assembly.compactions import find_compactions
from faultside_collector._assembly.gaps import find_gaps
from faultside_collector._assembly.handoffs import find_handoffs
from faultside_collector._assembly.implied import fill_in
from faultside_collector._assembly.interactions import list_interactions
from faultside_collector._assembly.merged_spans import merge_doubles
from faultside_collector._assembly.remotes import link_remotes
from faultside_collector._assembly.skew import without_skew
from faultside_collector._assembly.stubs import fill_stubs
from faultside_collector._assembly.tree import Tree, ordered
from faultside_collector._assembly.turns import link_turns
from faultside_collector._runs import Gap, Run
from faultside_collector._steps import OutcomeStep, RemoteStep, Step


def is_agent_step(step: Step) -> bool:
    """Whether the step makes its trace an agent's run, rather than some other traffic."""
    if isinstance(step, OutcomeStep):
        return step.run_id is None
    return type(step) not in (Step, RemoteStep)


def assemble(
    run_id: str, steps: Iterable[Step], *, gaps: Sequence[Gap] = (), partial: bool = False, transcript: bool = False
) -> Run:
    tree = merge_doubles(Tree.of(fill_stubs(ordered(steps))))
    if not transcript:
        tree = fill_in(without_skew(tree))
    root = tree.root()
    named = root if root and root.service else next((step for step in tree.steps if step.service), None)
    run = Run(run_id, named.service if named else "unknown", tree.steps, tree.by_id, tree.children, root)
    run.partial, run.transcript = partial, transcript
    find_agents(run, tree)
    link_turns(run, tree)
    link_calls(run, tree)
    link_remotes(run, tree)
    settle_agents(run, tree)
    run.handoffs = find_handoffs(run, tree)
    run.compactions = find_compactions(run)
    run.interactions = list_interactions(run)
    run.gaps = [*gaps, *find_gaps(run, tree)]
    run.partial = partial or any(gap.kind in ("no_root", "missing_spans") for gap in run.gaps)
    return run
