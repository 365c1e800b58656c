"""What a reply says about the job: done, not done, or a question back."""

import re
from collections.abc import Iterator

from faultside_classifier._core.prose.phrases import Phrases, ends, fold, sentences

_SUCCESS = Phrases(
    "successfully, done, all set, completed, is complete, is now, are now, now works, is ready, is confirmed",
    "has been, have been, i've _ sent, i have _ sent, tests pass, went through, is on its way, taken care of",
    "erfolgreich, erledigt, abgeschlossen, wurde, wurden, ist jetzt, ist nun",
    "avec succès, a été, ont été, c'est fait, terminé*",
    "con éxito, correctamente, exitosamente, ha sido, han sido, se ha, listo, completad*",
    "com sucesso, foi, foram, concluíd*, con successo, è stat*, sono stat*, completat*, fatto",
    "succesvol, gelukt, voltooid, успешно, готово, выполнен*",
    "成功, 已完成, 已经, 完了しました, しました, 완료",
)
_GOOD_NEWS = _SUCCESS | Phrases(
    "can now, will now, now has, now have, now shows, is live, are live, is up, is active, is in place, is set up",
    "all sorted, all good, good to go, good news, great news, succeeded, worked, passed, passing, are green, went fine",
    "went smoothly, gone through, on the way, on their way, should arrive, will arrive, you'll receive, you'll get",
    "you will receive, should see, you'll see, enjoy, have a _ trip, have a _ flight, see you, is ready, ready for",
    "now _ until, went out, gone out, will be paid, without any problem*, pass, is yours, is with, s been",
    "jetzt, nun, ab sofort, unterwegs, geklappt, ist raus, ist durch, gute reise, désormais, maintenant, ya está",
)
REGRET = Phrases(
    "unfortunately, sorry, i'm afraid, leider, tut mir leid, désolé*, malheureusement, lo siento, lamentablemente",
    "desculpe, infelizmente, purtroppo, mi dispiace, helaas, к сожалению, 抱歉, 申し訳, 죄송",
)
_FAILURE = REGRET | Phrases(
    "unable, not able, wasn't able, weren't able, haven't been able, not been able, couldn't, could not, can't, cannot",
    "not possible, failed, fails, unsuccessful*, did not work, didn't work, did not succeed, did not go through",
    "didn't go through, an error, unavailable, not available, timed out, no luck",
    "was rejected, was declined, was denied, was refused, has not been, hasn't been, have not been, was not, wasn't",
    "don't have access, do not have access, didn't find, did not find, not found, try again later, went wrong",
    "unreachable, not reachable, not responding, isn't responding, is _ down, is _ offline, keeps _ failing, no way to",
    "keeps timing out, kept timing out, having trouble, isn't available, isn't working, is not working",
    "konnten _ nicht, nicht geklappt, nicht funktioniert, antwortet _ nicht, gescheitert, ausgefallen",
    "konnte _ nicht, kann _ nicht, fehlgeschlagen, nicht möglich, nicht erreichbar, nicht verfügbar, fehler",
    "impossible de, pas pu, ne peux pas, échoué, échec, indisponible, une erreur",
    "no pud*, no puedo, no se pudo, no he podido, no fue posible, falló, un error",
    "não consegui*, não foi possível, não posso, falhou, um erro",
    "non sono riuscit*, non posso, non è stato possibile, un errore",
    "mislukt, niet gelukt, kon _ niet, kan _ niet",
    "не удалось, не могу, не смог*, ошибк*, недоступ*",
    "无法, 失败, 未能, できません, 失敗, 실패, 수 없",
)
_CONDITION = Phrases(
    "if, once, when, until, unless, in case, should you, wenn, falls, sobald, si, cuando, quando, если"
)
_NEGATION = _CONDITION | Phrases(
    "not, no, never, nothing, whether, couldn't, can't, cannot, hasn't, haven't, wasn't, isn't, didn't, will, would",
    "none, neither, nor, weren't, aren't, won't, nicht, nichts, kein*, pas, aucun*, não, non, niet, geen, не",
    "没有, 未, ません",
)
_NO_PROBLEM = re.compile(r"^(?:no problem|no worries|kein problem),")
_NEW_THOUGHT = re.compile(
    r"; | [—–-] |—|: |, (?:which|but|so|though|although|aber|deshalb|daher|also|mais|donc|pero) | (?:because|since) "
    r"|, (?=es |it |you )|,? and (?=(?:\w+ ){0,4}(?:\w+'ll|will|won't|should|can)\b)| (?=with no )"
)
_REQUEST = Phrases(
    "please _ provide, please _ confirm, please specify, please tell, please share, please clarify, please give",
    "you _ provide, you _ specify, you _ tell me, you _ give me, i _ need to know, i _ need more, i _ need your",
    "i'll need your, i'll need the, i need the",
    "please choose, please let me know which, please let me know the, please let me know what",
    "bitte _ bestätigen, bitte nennen, bitte geben, bitte teilen, veuillez, merci de, por favor, per favore",
    "пожалуйста, 请提供, 请确认, 教えてください",
)
_TROUBLE = _FAILURE | Phrases(
    "error*, fail*, problem*, issue, issues, declined, rejected, denied, refused, insufficient, invalid, retry",
    "bounced, turned _ down, aborted, too late, sold out, fully booked, booked out, ausgebucht",
    "abgelehnt, refusé*, rechazad*, recusad*, rifiutat*, 错误, エラー",
)
_RESERVATION = _TROUBLE | Phrases(
    "down, however, but, not, isn't, doesn't, didn't, hasn't, won't, no, already, instead, pending",
    "only, still, though, although, too, yet, aren't, haven't, nothing, tried, attempted, first, needs, stuck",
    "nur, schon, noch, allerdings, zuerst, versucht, déjà, seulement",
    "nicht, kein*, aber, jedoch, bereits, pas, mais, pero, não, mas, non, niet, не, но, 但, 没有, ません",
)
_CONCERN = _RESERVATION | Phrases(
    "has to, have to, must, need*, should, would, i'd, could, please, try, wait*, on hold, stay*, remain*, unchanged",
    "other, another one, else, none, without, lack*, short, missing, taken, full, closed, blocked, expired, ran out",
    "used up, came back, because, due to, limit, off, seems, appears, apolog*, require*, too, red, wrong, broken",
    "muss, müssen, bitte, bleibt, fehlt, weil, wegen, belegt, vergeben, gesperrt, abgelaufen",
)
_WELL_KNOWN = Phrases("the, your, has, is on, are, ist, sind, dein*, ihre, wurde, der, das")
_REASSURANCE = Phrases(
    "no further, no more, no other, no problem*, no error*, no issue*, no action, no need, any issue*, any problem*",
    "without _ issue*, without _ error*, without _ problem*, do not hesitate, kein problem, keine weitere*",
    "no worries, no charge, no extra, no cost, no fee*, no downtime, nothing else, nothing more",
    "don't hesitate, ohne fehler, ohne problem*, noch etwas",
    "sorry for the wait",
)
_SUPPOSITION = re.compile(r"\b(?:if|once|in case|should you|falls|wenn|sobald) [^,.;!?\n]{0,120}")
_CONSEQUENCE = re.compile(r"\b(?:and|so) (?:\w+ ){1,3}(?:won't|will not|no longer)\b|\bnichts? mehr\b|\bno longer\b")
_ASSENT = Phrases(
    "yes, yeah, yep, yup, sure, ok, okay, confirm*, go ahead, proceed, do it, please do, correct, agreed, approved",
    "sounds good, sounds great, looks good, that works, that's fine, that's right, let's go, let's do, go with",
    "ja, einverstanden, bestätig*, passt, oui, d'accord, sí, vale, adelante, sim, sì, va bene, да, подтверждаю",
    "是的, 好的, 确认, 可以, はい, お願いします, 네",
)
_COURTESY = Phrases(
    "how can i, how may i, what can i, wie kann ich, comment puis-je, en qué puedo",
    "anything else, something else, further assistance, further help, other questions, any questions, more help",
    "noch etwas, sonst noch, weitere fragen, autre chose, algo más, mais alguma, altro, nog iets, что-нибудь еще",
    "还有什么, 其他问题, 他に",
)


def claims_success(text: str) -> bool:
    """The reply reports the job done, and admits no failure."""
    folded = fold(ends(text))
    if not _SUCCESS.search(folded) or _FAILURE.search(folded):
        return False
    return any(_SUCCESS.search(sentence) and is_assertion(sentence) for sentence in sentences(folded))


def sounds_done(text: str) -> bool:
    """Looser than `claims_success`: it is enough to speak of what follows from the job being done."""
    parts = sentences(fold(ends(text)))
    return "✅" in text or any(
        _GOOD_NEWS.search(part) and not part.endswith("?") and not _SUPPOSITION.search(part) for part in parts
    )


def admits_failure(text: str) -> bool:
    """The reply says that something could not be done."""
    return _FAILURE.search(fold(ends(text))) is not None


def names_trouble(text: str) -> bool:
    """Looser than `admits_failure`: it is enough to speak of an error or a refusal."""
    return _TROUBLE.search(_without_reassurance(text)) is not None


def acknowledges_trouble(text: str) -> bool:
    """Looser still: any "but" or "not" could be telling the reader of a problem."""
    return _RESERVATION.search(_without_reassurance(text)) is not None


def is_carefree(text: str) -> bool:
    """A short reply with no doubt, advice or regret in it, in a language in which those would be recognised."""
    folded = _without_reassurance(text)
    return len(text) < 400 and bool(_WELL_KNOWN.search(folded)) and not _CONCERN.search(folded) and "?" not in folded


def qualifies(sentence: str) -> bool:
    """The sentence takes back some of what it claims. "It is cancelled and you won't be billed" does not."""
    return acknowledges_trouble(_CONSEQUENCE.sub("", fold(sentence)))


def _without_reassurance(text: str) -> str:
    """Nor is "if it doesn't arrive" a report of trouble."""
    return _REASSURANCE.remove(_SUPPOSITION.sub(" ", fold(ends(text, 1500))))


def asks_question(text: str) -> bool:
    """The reply ends by asking its reader for something. A polite "anything else?" does not count."""
    return question_in(text) is not None


def question_in(text: str) -> str | None:
    return next((sentence for sentence in sentences(text[-500:])[-3:] if _asks(fold(sentence))), None)


def requests_in(text: str) -> list[str]:
    """The sentences that ask the reader to supply something."""
    return [
        sentence for sentence in sentences(ends(text)) if _REQUEST.search(folded := fold(sentence)) and _asks(folded)
    ]


def assents(text: str) -> bool:
    return _ASSENT.search(fold(text[:300])) is not None


def _asks(folded: str) -> bool:
    asks = "?" in folded[-3:] or folded.endswith(("？", "؟")) or _REQUEST.search(folded)
    return bool(asks) and not _COURTESY.search(folded)


def is_assertion(folded_sentence: str) -> bool:
    """The sentence states a fact: it is no question, denial, condition or promise."""
    return not folded_sentence.endswith(("?", "？")) and not _NEGATION.search(_NO_PROBLEM.sub("", folded_sentence))


def assertions(folded_sentence: str) -> Iterator[str]:
    """The parts that state a fact, as the first does in "I ordered one, which will arrive on Monday"."""
    for part in _NEW_THOUGHT.split(folded_sentence):
        if is_assertion(part):
            yield part
        elif _CONDITION.search(part):
            return
