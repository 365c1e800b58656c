"""The words for what agents do and what they do it to, so that prose in one language can meet tool names in another.

Each entry gives English words, which are inflected by rule, then after `|` the stems of other languages: German,
French, Spanish, Portuguese, Italian, Dutch, Russian, Chinese and Japanese. A stem that ends in `.` is a whole word.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from string import punctuation

# fmt: off
CHANGES = {
    "send": "send sent forward notify contact reply dispatch inform resend resent fax | send. sende gesendet versend "
            "versand schick geschickt informiere informiert verständigt zugesandt zugeschickt zugesendet übermittel "
            "prévenu prévien informé avisad notific verschick benachrichtig kontaktier weitergeleitet envoy envoi "
            "envi. envia envía envie envíe invia contacte contatt stuur verstuur gestuurd отправ 发送 送信",
    "email": "email mail | mails. maile. gemailt courriel correo письм 邮件 メール",
    "phone": "phone dial | anruf angerufen telefonier téléphoner llame. llamar llamad",
    "message": "message sms dm texted texting whatsapp | nachricht mensaje mensagem messaggi bericht. сообщени 消息 "
               "メッセージ",
    "post": "post publish tweet announce | veröffentlich gepostet publié publier publica pubblic опубликов 发布 投稿",
    "share": "share disclose grant | geteilt freigabe. partag compart condivi 分享 共有",
    "invite": "invite invitation | einlad eingeladen invité invita convid приглас 邀请 招待",
    "pay": "pay paid payment payout charge transfer wire settle remit debit billed | abbuch eingezogen einzieh "
           "ausgezahlt auszahl beglichen zahle gezahlt bezahl zahlung. zahlungen. überweis überwies abgebucht belaste "
           "payé payer payez paiement virement paga. pagar pagad pagam pago. pague pagat cobra betaal betal оплат "
           "плат 支付 付款 支払",
    "refund": "refund reimburse reimbursement credited | gutgeschrieben erstatt rückerstatt zurückerstatt rembours "
              "reembols rimbors terugbeta возврат 退款 返金",
    "buy": "buy bought purchase reorder | bestelle. bestellen. bestellt nachbestell commandé kaufe gekauft achet "
           "achèt compra compre acquist купи 购买 購入",
    "book": "book booking reserve reservation schedule | buche. buchen gebucht buchung reservier eingeplant einplan "
            "geplant terminiert réserv reserva programad programmé planifié agenda prenot geboekt заброниров 预订 "
            "预约 予約",
    "reschedule": "reschedule postpone rebook | verschieb verschob verleg umbuch umgebucht reprogram décal",
    "revoke": "revoke | entzieh entzog widerruf révoqu revoca",
    "cancel": "cancel cancellation void terminate unsubscribe | absag storn kündig gekündigt abgesagt annul cancela "
              "cancele geannul отмен 取消 キャンセル",
    "delete": "delete deletion remove removal erase drop purge destroy wipe rm truncate | lösch gelöscht entfern "
              "supprim efface elimin borra borre exclu. excluí apaga verwijder удал 删除 削除",
    "approve": "approve authorize authorise | genehmig freigegeben freigeb approuv aprob aprueb aprova approva "
               "goedgekeurd одобр 批准 承認",
    "close": "close resolve archive | schließ geschlossen archivier fermé fermer clôtur cerra cierr fechad chius "
             "закры 关闭",
    "deploy": "deploy deployment release rollout | ausgerollt déplo despleg desplieg разверн 部署 デプロイ",
    "restart": "restart reboot | neustart neugestartet redémarr reinici riavvi herstart перезапус перезагру 重启 "
               "再起動",
    "stop": "stop kill shut shutdown disable deactivate suspend block lock freeze froze frozen | stopp gestoppt "
            "deaktivier sperr gesperrt désactiv desactiv bloque 禁用 停止",
    "push": "push merge commit | gepusht gemergt fusionn",
    "install": "install uninstall | installier installé instala установ 安装",
    "return": "return | retourn devol 退货 返品",
    "exchange": "exchange swap | umtausch umgetauscht échang 换货 交換",
    "rollback": "rollback roll revert undo restore | zurückroll zurückgeroll rückgängig откат 回滚",
    "enable": "enable activate unlock unblock reopen resume | aktivier entsperr freigeschalt freischalt débloqu "
              "desbloque",
    "ship": "ship | ausliefer ausgeliefert expédi",
    "reject": "reject decline deny | ablehn rejet rechaz",
    "renew": "renew extend refill | verlänger renouvel renov",
    "escalate": "escalate | eskalier escalad",
    "assign": "assign | zuweis zugewiesen zugeordnet assigné attribué asign",
    "scale": "scale resize | skalier",
    "create": "create add insert append make made submit filed register issue open place upload save write wrote "
              "written store record put attach | eingereicht einreich hochgeladen hochlad eröffnet erstell angelegt "
              "anleg hinzugefügt hinzufüg gespeichert speicher hinterleg eingetragen créé créer ajout enregistr "
              "cread. creada creado crear añad agreg guardad criad adicion creat. creato creata aggiun salva "
              "aangemaakt toegevoegd созда добав сохран 创建 添加 保存 作成 追加",
    "update": "update change modify modification edit set patch alter replace overwrite rename move reset adjust "
              "upgrade downgrade apply | zurückgesetzt zurücksetz angepasst änder geändert aktualisier umgestellt "
              "bearbeit modifi changé changer changez actualiz cambi atualiz altera aggiorn wijzig gewijzigd "
              "bijgewerkt измен обнов 修改 更新 変更",
}
"""Actions that change something."""
_PLAIN_VERBS = """acknowledge allocate ban decommission demote deposit dispense donate drain enroll evict flush
    hire migrate mute onboard pause prescribe promote provision quarantine reassign redeem reindex reroute rotate
    sell snooze subscribe toggle turn unassign waive withdraw"""
CHANGES |= {verb: verb for verb in _PLAIN_VERBS.split()}

THINGS = {
    "note": "note comment memo log todo | notiz kommentar nota. commentaire comentario заметк 备注",
    "order": "order | bestellung auftrag aufträge commande pedido ordine заказ 订单 注文",
    "invoice": "invoice bill | rechnung facture factura fatura fattura factuur 发票 請求書",
    "account": "account | konto konten compte. comptes. cuenta conta. аккаунт 账户",
    "bank": "bank iban | bankverbind bankdaten bancaire bancari 银行",
    "address": "address | adresse anschrift dirección endereço indirizzo адрес 地址 住所",
    "document": "document file | datei dokument fichier archivo arquivo bestand файл 文件 ファイル",
    "database": "database db | datenbank 数据库 データベース",
    "production": "production prod | produktion producción produção produzione 生产 本番",
    "event": "event meeting appointment calendar | termin. termine. kalender réunion reunión cita. встреч 会议 会議",
    "price": "price | preis prix. precio preço prezzo цен. 价格",
    "password": "password | passwort kennwort contraseña senha пароль 密码",
    "card": "card | karte kreditkarte carte. tarjeta cartão",
    "flight": "flight | flug flüge vuelo",
    "room": "room | zimmer raum. chambre habitaci",
    "backup": "backup snapshot | sicherung sauvegarde respaldo",
    "discount": "discount | rabatt nachlass remise descuento sconto",
    "voucher": "voucher coupon | gutschein cupón",
    "reminder": "reminder dunning | erinnerung mahnung rappel relance recordatorio",
    "confirmation": "confirmation | bestätigung confirmación",
    "shipment": "shipment parcel delivery | sendung paket lieferung colis livraison paquete",
    "contract": "contract | vertrag verträge contrat. contrats. contrato",
    "prescription": "prescription | rezept ordonnance receta",
    "supplier": "supplier vendor | lieferant fournisseur proveedor fornitor",
    "letter": "letter | briefe. courrier",
    "subscription": "subscription | abo. abonnement suscripci assinatura подписк 订阅",
}
# fmt: on

BROAD = frozenset({"create", "update"})
"""Changes that can stand for almost any other."""

_WORD = re.compile(r"[^\W_]{1,200}")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SPACED = str.maketrans(dict.fromkeys(punctuation, " "))
_LONGEST_STEM = 16
_COMPOUND = 11
_IRREGULAR = dict(
    pair.split(":")
    for pair in "sent:send paid:pay made:make bought:buy sold:sell wrote:write written:write froze:freeze "
    "frozen:freeze took:take taken:take gave:give given:give ran:run held:hold withdrawn:withdraw built:build".split()
)


def _inflections(word: str) -> Iterator[str]:
    yield from (word, f"{word}s", f"{word}es")
    for stem in (word.removesuffix("e"), word + word[-1]):
        yield from (f"{stem}ed", f"{stem}ing")
    if word.endswith("y"):
        yield from (f"{word[:-1]}ied", f"{word[:-1]}ies")


def _index() -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
    whole, stems, unspaced = {}, {}, {}
    for concept, entry in (CHANGES | THINGS).items():
        english, _, others = entry.partition("|")
        whole.update({form: concept for word in english.split() for form in _inflections(word)})
        for stem in others.split():
            if stem[0] >= "\u2e80":
                unspaced[stem] = concept
            elif stem.endswith("."):
                whole[stem[:-1]] = concept
            else:
                stems[stem] = concept
    return whole, stems, unspaced


_WHOLE, _STEMS, _UNSPACED = _index()
_ENGLISH = {
    form for entry in CHANGES.values() for word in entry.partition("|")[0].split() for form in _inflections(word)
}
_FALSE_FRIENDS = re.compile(r"agenda$|eliminat|alterat|bestand.|salvag|modifier$|invitat|publicat|envoy$|cobra$")


def split_words(text: str) -> list[str]:
    """Lower-case words, with `snake_case` and `camelCase` names taken apart."""
    return _WORD.findall(_CAMEL.sub(" ", text).lower().replace("e-mail", "email"))


@lru_cache(maxsize=16384)
def concept(word: str) -> str | None:
    if found := _WHOLE.get(word):
        return found
    if _FALSE_FRIENDS.match(word):
        return None
    # A German compound is a kind of its last part: a "Zahlungserinnerung" is a reminder.
    tails = range(4, min(len(word), 30) - 5) if len(word) >= _COMPOUND else ()
    last_part = next((found for at in tails if (found := _STEMS.get(word[at:].removesuffix("en")))), None)
    return last_part or next(
        (_STEMS[word[:n]] for n in range(min(len(word), _LONGEST_STEM), 3, -1) if word[:n] in _STEMS), None
    )


def is_english(word: str) -> bool:
    return word in _ENGLISH


def stem(word: str) -> str:
    """What the forms of an English verb share, so that "paged" meets `page_oncall` with no entry above."""
    word = _IRREGULAR.get(word, word)
    for ending in ("ied", "ies", "ing", "ed", "es", "s", "e", "y"):
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            word = word.removesuffix(ending)
            break
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


def names_a_change(folded: str) -> bool:
    """A cheap test that spares most sentences any closer look. It passes all that are not ASCII."""
    return not folded.isascii() or not CHANGES.keys().isdisjoint(map(concept, folded[:500].translate(_SPACED).split()))


def key(word: str) -> str:
    """What a word is compared by: its concept, or else the word without a plural ending."""
    return concept(word) or (word.removesuffix("s") if len(word) > 3 else word)


def keys(text: str) -> set[str]:
    found = {key(word) for word in set(split_words(text))}
    if not text.isascii():
        found.update(concept for stem, concept in _UNSPACED.items() if stem in text)
    return found
