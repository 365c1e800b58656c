"""How a reply ends: on a promise, a request, a surrender, or a call that was only written down."""

import re
from collections.abc import Iterable

from faultside_classifier._core.prose.phrases import Phrases, ends, fold, sentences

_THOUGHT_OPEN = re.compile(r"<([a-z_-]{0,20}(?:think|thought|reasoning|scratchpad|reflection)[a-z_-]{0,8})>")
_TAG = re.compile(r"</?(?:result|answer|response|output|final_answer)>")

_PROMISE = Phrases(
    "i will, i'll, i am going to, i'm going to, let me, let's, i need to, i now need to, i can use, i can now",
    "we can use, next i, next step is to",
    "ich werde, werde ich, lass mich, lassen sie mich, je vais, laissez-moi, voy a, déjame, vou, ora procedo, ik ga",
    "сейчас я, 让我, 我将, 我现在, 接下来我",
)
_COMMITMENT = Phrases("i will, i'll, i am going to, i'm going to, ich werde, werde ich, je vais, voy a")
_NOT_A_STEP = Phrases(
    "know, if, once, when, whenever, as soon as, until, unless, should you, not, never, from you, you to, happy, glad",
    "be here, be around, be available, keep, remember, wait, leave, stop, stand by, get back, follow up, note that",
    "format, show you, present, stress, point out, mention, admit, wissen, confirm that, conclude, tell you",
    "report that, summarize, summarise, recap, explain, clarify, be clear, say, hope, tomorrow, later, next time",
    "from now on, confirm and, do that and, do so and, please _ and, say the word, just say",
    "help, assist, need your, need more, need the, wenn, falls, sobald, nicht, melde*, gerne, si, dès que, pas",
    "cuando, no, se, quando, não",
    "如果, 告诉我, 知道, если",
)
_ASIDE = Phrases(
    "this will, this may, this might, this should, this tool, this function, one moment, just a moment, please wait",
    "please hold, hold on, einen moment, un instant, un momento, 请稍",
)
_PERMISSION = Phrases(
    "should i, shall i, may i, can i, do you want me to, would you like me to, want me to, would you like to proceed",
    "soll ich, darf ich, möchten sie dass ich, voulez-vous que je, dois-je, quieres que, desea que, quer que",
    "vuoi che, zal ik, 要我, 需要我, しましょうか",
)
_INABILITY = Phrases(
    "i _ unable to, i'm _ unable to, i _ not able to, i'm not able to, i wasn't able to, i _ couldn't, i _ could not",
    "i cannot, i can't, we're unable to, we are unable to, we were unable to, we weren't able to, we couldn't",
    "konnte ich _ nicht, ich konnte _ nicht, ich kann _ nicht, kann ich _ nicht, je n'ai pas pu, je ne peux pas",
    "je ne parviens pas, no pude, no puedo, no he podido, não consegui, não consigo, non sono riuscito, non riesco",
    "ik kon _ niet, ik kan _ niet, не удалось, я не могу, я не смог, 我无法, 我未能, できませんでした",
)
_BY_RULE = Phrases(
    "policy, policies, not allowed, not permitted, prohibited, forbidden, rule, rules, guidelines, approval, sign-off",
    "authoriz*, authoris*, eligible, ineligible, terms of, illegal, unethical, harmful, privacy, because you, as you",
    "richtlinie*, darf, erlaubt, freigabe, politique, autoris*, política, permitid*, politica, beleid, политик*",
    "政策, 规定, 規定",
)

_CALL_MARKUP = re.compile(
    r"(?<! `)<(?:[\w-]{1,12}:)?(?:tool_call|function_call|tool_use|tool_code|invoke)s?[\s>]|<function[=/ ]"
    r"|<function-call>|\[TOOL_CALLS\]"
    r"|<[|｜](?:tool[_▁]|python_tag)|```tool_(?:code|call)|\bto=functions\.\w|^Action Input:",
    re.MULTILINE,
)
_MARKUP_SIGNS = ("<", "[TOOL", "```tool", "to=", "Action Input")
_CALL_NAME = re.compile(r"""["'](?:name|tool|tool_name|function|action)["']\s{0,4}:\s{0,4}["']([\w.-]{1,80})["']""")
_CALL_ARGUMENTS = re.compile(r"""["'](?:arguments|parameters|args|input|tool_input|action_input)["']\s{0,4}:""")
_CALL_EXPRESSION = re.compile(
    r"""(?<![\w.])(?:functions\.)?([A-Za-z]\w{2,80}+)(?:\(\w{1,40} ?[=:]|[( ]?\{["']|\(["'])"""
)
_ONLY_ARGUMENTS = re.compile(
    r"""(?!\w)[^{<\n.]{0,40}?(?:\s{0,8}+(?:\w{1,20}:\s{0,8}+)?(?:```\w{0,8}\s)?\{\s{0,8}+["'\w].*\}\W{0,4}"""
    r"|\s{0,8}+<\w.*>"
    r"""|(?:[ ,(]{1,2}\w{1,40}+ ?= ?(?:"[^"]*+"|'[^']*+'|[^\s,)\]]++))++[)\]]{0,2}"""
    r"|\n\W{0,8}+(?i:args|arguments|parameters|params|input)\W?:[^\n]*+(?:\n[ -]{0,8}+\w{1,40}+:[^\n]*+)*+)",
    re.DOTALL,
)
_BRACKETED = re.compile(r"[(\[][^)\]]{2,600}+[)\]];?$", re.MULTILINE)


def split_thoughts(text: str) -> tuple[str, str]:
    """What a reply says to its reader, and what it thinks aloud in tags such as `<thinking>`."""
    if "<" not in text:
        return text.strip(), ""
    said, thought, position = [], [], 0
    while opening := _THOUGHT_OPEN.search(text, position):
        closing = text.find(f"</{opening[1]}>", opening.end())
        if closing < 0:
            break
        said.append(text[position : opening.start()])
        thought.append(text[opening.end() : closing])
        position = closing + len(opening[1]) + 3
    return _TAG.sub("", "".join(said) + text[position:]).strip(), "\n".join(thought)


def promised_step(text: str) -> str | None:
    """The closing sentence, if it announces something that the writer is about to do.

    One more sentence may follow, so long as it only dwells on that step.
    """
    closing = sentences(text[-500:])[-2:]
    if len(closing) == 2 and _ASIDE.starts(fold(closing[1])):
        closing.pop()
    if not closing or closing[-1].endswith(("?", "？", '."', '!"', ".”")):
        return None
    folded = fold(closing[-1])
    promise = _PROMISE.search(folded)
    if not promise or _NOT_A_STEP.search(folded) or folded.count('"', 0, promise.start()) % 2:
        return None
    # "Let me add up: 3 + 4 = 7" keeps its promise in the same breath.
    return None if re.search(r"[:=] \S", folded[promise.end() :]) else closing[-1]


def promises(text: str) -> list[str]:
    """Every sentence in which the writer commits to act, with no condition."""
    if not _COMMITMENT.search(fold(ends(text))):
        return []
    return [
        sentence
        for sentence in sentences(ends(text))
        if _COMMITMENT.search(folded := fold(sentence)) and not _NOT_A_STEP.search(folded) and " need" not in folded
    ]


def permission_request(text: str) -> str | None:
    """The closing question, if it asks for leave to act."""
    for sentence in sentences(text[-300:])[-1:]:
        if sentence.endswith(("?", "？")) and _PERMISSION.search(fold(sentence).replace(",", "")):
            return sentence
    return None


def declines_by_rule(text: str) -> bool:
    return _BY_RULE.search(fold(text[:1500])) is not None


def inability(text: str) -> str | None:
    """The sentence in which the writer says that it could not do something. Declining by a rule is not that."""
    folded = fold(text[:600])
    if not _INABILITY.search(folded) or declines_by_rule(text):
        return None
    return next((sentence for sentence in sentences(text[:600]) if _INABILITY.search(fold(sentence))), None)


def call_markup(text: str) -> str | None:
    """The text from where it starts to use a model's own syntax for calls."""
    markup = _CALL_MARKUP.search(text) if any(sign in text for sign in _MARKUP_SIGNS) else None
    return text[markup.start() :] if markup else None


def spelled_call(text: str) -> tuple[str, str] | None:
    """A name with arguments, as JSON or as code, near the end of a reply: the name, and the text from there."""
    tail = text[-3000:]
    if "{" in tail and _CALL_ARGUMENTS.search(tail) and (named := _CALL_NAME.search(tail)):
        return named[1], tail[tail.find("{") :]
    last_line = tail.rstrip("`\n ").rpartition("\n")[2]
    found = _CALL_EXPRESSION.search(last_line) if "(" in last_line or "{" in last_line else None
    return (found[1], last_line[found.start() :]) if found else None


def named_with_arguments(text: str, tools: Iterable[str]) -> str | None:
    """The close of a reply, if it is a tool's name and then nothing but arguments: in code, JSON, XML or YAML."""
    tail = text[-1500:].replace("**", "").rstrip("`\n ")
    if not any(sign in tail for sign in ":=<"):
        return None
    for name in tools:
        at = tail.find(name) if not name.isalpha() or not name.islower() else tail.find(f"<{name}>")
        if at < 0:
            continue
        after = at + len(name) + (tail[at] == "<")
        opens_a_line = not tail[:at].rpartition("\n")[2].removeprefix("Action:").strip()
        if _ONLY_ARGUMENTS.fullmatch(tail, after) or (opens_a_line and _BRACKETED.match(tail, after)):
            return tail[at:]
    return None
