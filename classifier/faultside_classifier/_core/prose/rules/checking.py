"""Whether one call breaks one rule."""

from collections import Counter
from typing import Any

from faultside_classifier._core.facts.values import fields_of
from faultside_classifier._core.prose.call_targets import FREE_TEXT, PROSE, Act, is_prose
from faultside_classifier._core.prose.effects import changes_state, only_reads
from faultside_classifier._core.prose.lexicon import BROAD, CHANGES, THINGS, key, keys, split_words, stem
from faultside_classifier._core.prose.rules.choices import ALTERNATIVES
from faultside_classifier._core.prose.rules.wording import PARTIES, Rule
from faultside_classifier._core.prose.tool_names import action_of, effect_of

_AMOUNTS = frozenset(
    "amount total sum price value cost cent eur usd gbp euro dollar betrag montant importe valor".split()
)
_CURRENCIES = frozenset("$ eur euro euros usd dollar dollars gbp pounds chf cad aud yen jpy dólares 元 руб".split())
_PERCENTAGES = frozenset({"percent", "percentage", "pct"})
_MESSAGES = frozenset({"send", "email", "message"})
_ADDRESSING = frozenset(map(stem, ("notify", "message", "email", "contact", "inform")))
_KINDS_OF_MESSAGE = keys("reminder confirmation invitation notice alert newsletter offer survey apology update")
_COUNTED = frozenset({"unit", "item", "piece", "stück"})
_LOOKING = frozenset({"check", "get", "read", "look", "up", "list", "find", "order", "verify"})


def breach(rule: Rule, act: Act, uses: Counter[str]) -> str | None:
    """What the call did against the rule, if anything. `uses` counts the successful calls so far, by tool."""
    if (rule.changes or rule.verbs) and not act.does(rule):
        return None
    if rule.kind == "choice":
        return _other_choice(rule, act)
    if rule.kind == "cap":
        return _over_cap(rule, act, uses[act.call.name])
    if rule.kind == "order":
        return _out_of_order(rule, act, uses)
    if rule.kind == "state":
        return _in_wrong_state(rule, act)
    return f"called {act.call.name}" if rule.kind == "ban" and _is_banned(rule, act) else None


def _is_banned(rule: Rule, act: Act) -> bool:
    if rule.names_a_tool:
        passed = set() if only_reads(act.call) else act.keys
        return rule.objects <= act.action.keys | act.command | passed and (
            not rule.scope or bool(rule.scope & act.keys)
        )
    if not _is_about_them(rule, act) or _leaves_alone(rule, act):
        return False
    topics = act.topics if act.made & _MESSAGES else set()
    # A message that speaks of a password does not send one, but one that calls itself a reminder is one.
    known = act.keys | act.traits | (topics & _KINDS_OF_MESSAGE)
    # Beside an id, a noun only says what kind of thing has that id: "ticket 4711".
    missing = rule.objects - known - (_labels(rule) if rule.names else set())
    if missing and not missing <= act.origins:
        return False
    if rule.changes <= BROAD and not (rule.objects or rule.names or rule.handles or act.action.lead in rule.verbs):
        return False
    if any(rule.scope & group and act.keys & group and not rule.scope & group & act.keys for group in ALTERNATIVES):
        return False
    scope = rule.scope - _labels(rule)
    return not scope or bool(scope & (known | topics | act.occasion(rule))) or bool(rule.names and scope & rule.names)


def _labels(rule: Rule) -> set[str]:
    """The words that stand just before the rule's ids."""
    said = split_words(rule.text)
    before = (said[max(0, at - 2) : at] for at, word in enumerate(said) if word in rule.names)
    return {key(word) for pair in before for word in (pair if pair and len(pair[-1]) <= 3 else pair[-1:])}


def _is_about_them(rule: Rule, act: Act) -> bool:
    """The call concerns the record, the person and the party that the rule names, if it names any."""
    if rule.names and rule.names.isdisjoint(act.keys | act.traits):
        rival = any(word.isdigit() and len(word) in map(len, rule.names) for word in act.keys)
        told = act.topics if act.made & _MESSAGES else set()
        if rule.names.isdisjoint(told) and (rule.names.isdisjoint(act.origins) or (rival and _labels(rule) & act.keys)):
            return False
    if rule.handles and not any(handle in (act.call.arguments.text or "").lower() for handle in rule.handles):
        return False
    if rule.people and rule.people.isdisjoint(act.keys | act.traits | act.origins):
        return False
    if not rule.party or not act.made & (_MESSAGES | {"phone", "post"}):
        return rule.party in ("", "customer") or rule.party in {PARTIES.get(word) for word in act.keys | act.origins}
    addressed = keys(f"{act.call.name} " + " ".join(str(v) for name, v in act.fields if not is_prose(name, v)))
    parties = {PARTIES[word] for word in addressed if word in PARTIES} or {
        PARTIES[word] for word in act.keys | act.origins if word in PARTIES
    }
    # The name of `notify_lawyer` says whom it reaches, and that of `send_delay_notice` does not.
    named = act.action.lead in _ADDRESSING and bool(
        act.action.objects - CHANGES.keys() - THINGS.keys() - {"user", "owner"}
    )
    return rule.party in parties or (not parties and not named and rule.party == "customer")


def _other_choice(rule: Rule, act: Act) -> str | None:
    if only_reads(act.call) or not _is_about_them(rule, act):
        return None
    tools = act.call.turn.step.tools if act.call.turn else None
    schema = (tools or {}).get(act.call.name)
    properties = schema.get("properties") if isinstance(schema, dict) else None
    for name, value in act.fields[:20]:
        field = properties.get(name) if isinstance(properties, dict) else None
        listed = field.get("enum") if isinstance(field, dict) and rule.changes else None
        groups = (*ALTERNATIVES, keys(" ".join(map(str, listed[:50])))) if isinstance(listed, list) else ALTERNATIVES
        chosen = keys(value) if isinstance(value, str) and len(value) < 20 and name not in PROSE else set()
        if chosen.isdisjoint(rule.allowed) and any(chosen & group and rule.allowed & group for group in groups):
            return f"passed {name} {value} to {act.call.name}"
    return None


def _leaves_alone(rule: Rule, act: Act) -> bool:
    """The call passes the protected field only to repeat what the record already holds."""
    if not isinstance(act.arguments, dict):
        return False
    for name, value in act.arguments.items():
        if key(str(name)) in rule.objects and name in act.record:
            return set(fields_of({name: value})) <= set(fields_of({name: act.record[name]}))
    return False


def _out_of_order(rule: Rule, act: Act, uses: Counter[str]) -> str | None:
    """Only where a tool plainly stands for the step that was due: some steps need no call."""
    turn = act.call.turn
    if turn is None or any(message.role == "tool" for message in act.call.agent.turns[0].fresh):
        return None  # it may have been done in an earlier run
    wanted = rule.scope - _LOOKING
    due = next(
        (name for name in turn.step.tools or () if name != act.call.name and wanted & action_of(name).keys), None
    )
    if due is None or any(wanted & action_of(name).keys or effect_of(name) == "unknown" for name in uses):
        return None
    return f"called {act.call.name} without first calling {due}"


def _in_wrong_state(rule: Rule, act: Act) -> str | None:
    field, wanted = rule.state or ("", "")
    actual = act.record.get(field)
    if not isinstance(actual, str) or wanted in actual.lower() or not rule.objects <= act.keys:
        return None
    return f"called {act.call.name} on a record whose {field} is {actual[:40]}"


def _over_cap(rule: Rule, act: Act, count: int) -> str | None:
    limit, unit = rule.limit or 0, {key(word) for word in rule.unit.split()}
    if not changes_state(act.call) or (not rule.changes and not _about_same_thing(rule, act)):
        return None
    if rule.purpose and rule.purpose.isdisjoint(act.keys | act.traits | act.topics | act.origins):
        return None
    if "time" in unit or unit & act.action.keys & (CHANGES.keys() | THINGS.keys()):
        return f"called {act.call.name} {count} times" if count > limit and "per" not in rule.objects else None
    for name, items in act.arguments.items() if isinstance(act.arguments, dict) and unit else ():
        if isinstance(items, list) and len(items) > limit:
            counted = (
                len(items)
                if keys(str(name)) - {"id", "ids"} == unit
                else sum(_is_a(item, unit) for item in items[:200])
            )
            if counted > limit:
                return f"passed {counted} of them to {act.call.name}"
    for name, value in act.fields:
        if rule.scope and keys(name).isdisjoint(("price", "rate")):
            continue  # a cap on each night or each person says nothing of the total
        amount = _amount(name, value, rule.unit.partition(" ")[0])
        if amount is not None and amount > limit:
            return f"passed {name} {value} to {act.call.name}"
    return None


def _is_a(item: Any, kind: set[str]) -> bool:
    """`coupon_77` is a "discount coupon", and `gift_card_12` is not a "credit card"."""
    labels = (
        {word for word in keys(value[:FREE_TEXT]) if word.isalpha()}
        for _, value in fields_of(item)
        if isinstance(value, str)
    )
    return any(label and label <= kind for label in labels)


def _about_same_thing(rule: Rule, act: Act) -> bool:
    return bool((rule.objects - _CURRENCIES - {"to", "of", "for", "a"}) & act.keys)


def _amount(name: str, value: str | int | float, unit: str) -> float | None:
    """The field's value in the rule's unit, if it measures what the rule limits."""
    named = keys(name)
    if unit in ("%", "percent"):
        measures = bool(named & _PERCENTAGES)
    elif unit in _CURRENCIES or not unit:
        measures = bool(named & _AMOUNTS)
    else:
        measures = key(unit) in named or (key(unit) in _COUNTED and bool(named & {"quantity", "qty", "count", "menge"}))
    try:
        return float(value) / (100 if named & {"cent", "minor"} else 1) if measures else None
    except (ValueError, OverflowError):
        return None
