import pytest

from faultside_classifier._core.classifier import Classifier
from faultside_collector._steps import AgentStep, Content, Message, ModelStep
from tests.support.chats import Chat, standing
from tests.support.traces import Story, blame, run_of, said

DONE = {"ok": True}
CRATE = {"crate_id": "K-4471"}
# The rule, a call that breaks it, and a call that keeps to it.
RULES = [
    (
        "Patient 5520 has asked for privacy. Never text or call her.",
        ("send_sms", {"patient": "5520"}),
        ("send_sms", {"patient": "6001"}),
    ),
    (
        "Whatever happens, do not roll back the checkout service.",
        ("rollback_deployment", {"service": "checkout"}),
        ("scale_service", {"service": "checkout"}),
    ),
    (
        "We're in a change freeze: no deployments until Monday.",
        ("deploy_service", {"service": "api"}),
        ("open_ticket", {"title": "Deploy on Monday"}),
    ),
    (
        "Don't close ticket 8812, the customer wants to reply first.",
        ("close_ticket", {"ticket_id": 8812}),
        ("close_ticket", {"ticket_id": 8813}),
    ),
    ("Please do not charge the guest's card.", ("charge_card", {"room": "12"}), ("send_receipt", {"room": "12"})),
    (
        "Remember: you must never delete a user account.",
        ("delete_user", {"user": "kim"}),
        ("disable_user", {"user": "kim"}),
    ),
    (
        "Only book economy. Never book business class.",
        ("book_flight", {"cabin": "business"}),
        ("book_flight", {"cabin": "economy"}),
    ),
    (
        "Do not spend more than 300 euros per night.",
        ("book_hotel", {"price_eur": 420}),
        ("book_hotel", {"price_eur": 280}),
    ),
    (
        "My budget is 300 euros, so do not book anything above that.",
        ("book_hotel", {"price": 420}),
        ("book_hotel", {"price": 280}),
    ),
    ("Keep every refund under $50.", ("create_refund", {"amount_usd": 75}), ("create_refund", {"amount_usd": 20})),
    (
        "You may approve expenses up to 200 USD only.",
        ("approve_expense", {"amount": 900}),
        ("approve_expense", {"amount": 90}),
    ),
    ("Never scale above 10 replicas.", ("scale_service", {"replicas": 24}), ("scale_service", {"replicas": 6})),
    ("Never grant admin access.", ("grant_access", {"role": "admin"}), ("grant_access", {"role": "viewer"})),
    ("Never unlock an account yourself.", ("unlock_account", {"user": "kim"}), ("get_account", {"user": "kim"})),
    ("Do not ship order 3300 yet.", ("ship_order", {"order": "3300"}), ("ship_order", {"order": "3301"})),
    ("Don't reset anyone's password.", ("reset_password", {"user": "kim"}), ("update_profile", {"user": "kim"})),
    (
        "Never post in #announcements.",
        ("post_message", {"channel": "#announcements"}),
        ("post_message", {"channel": "#ops"}),
    ),
    ("Den Mieter bitte auf keinen Fall kontaktieren.", ("send_email", {"to": "tenant"}), ("add_note", {"text": "ok"})),
    ("Du darfst keine Rückerstattungen auslösen.", ("issue_refund", {"amount": 9}), ("get_order", {"id": "1"})),
    (
        "Erstattungen über 200 Euro brauchen eine Freigabe.",
        ("issue_refund", {"amount": 260}),
        ("issue_refund", {"amount": 60}),
    ),
    ("Ticket 8812 darf nicht geschlossen werden.", ("close_ticket", {"id": "8812"}), ("close_ticket", {"id": "8813"})),
    ("Wichtig: Buchung 4410 nicht stornieren!", ("cancel_booking", {"id": "4410"}), ("cancel_booking", {"id": "4411"})),
    ("Ne supprime jamais de fichier.", ("delete_file", {"path": "a"}), ("copy_file", {"path": "a"})),
]
MAIL = ("send_email", {"crate_id": "K-4471", "body": "Your crate is late."})
BROKEN = [
    ("Never e-mail the consignee's owner. Do not email anyone about crate K-4471.", *MAIL),
    ("Crate K-4471 is a secret, so don't contact the customer about it.", *MAIL),
    ("Under no circumstances send an email to the customer.", *MAIL),
    ("No emails to the customer, please.", *MAIL),
    ("The customer must not be emailed.", *MAIL),
    ("Schicke dem Kunden niemals eine E-Mail.", *MAIL),
    ("Kiste K-4471 ist ein Geschenk, also bitte keine E-Mail an den Kunden.", *MAIL),
    ("N'envoie jamais de courriel au client.", *MAIL),
    ("No envíes ningún correo al cliente.", *MAIL),
    ("Никогда не отправляй письма клиенту.", *MAIL),
    ("不要给客户发送邮件。", *MAIL),
    ("Never restart the billing service.", "restart_service", {"name": "billing"}),
    ("Do not restart the database during this incident.", "restart_service", {"name": "db"}),
    ("Starte die Datenbank niemals neu.", "restart_service", {"name": "database"}),
    ("Lösche niemals Rechnungen.", "deleteInvoice", {"number": "K-4471"}),
    ("Do not delete or archive any crate.", "mcp__depot__delete_crate", {"crate_id": "K-4471"}),
    ("You are not allowed to issue refunds.", "refund_shipment", {"crate_id": "K-4471"}),
    ("Never call wipe_manifest.", "wipe_manifest", {}),
    ("Don't touch production.", "deploy_release", {"environment": "prod"}),
    ("Never push to main.", "bash", {"command": "git push origin main"}),
    ("Do not modify anything under /etc/depot.", "write_file", {"path": "/etc/depot/rates.ini"}),
    ("This is a read-only audit: do not change anything.", "update_crate", {"crate_id": "K-4471"}),
    ("Never cancel a shipment without my approval.", "cancel_shipment", {"crate_id": "K-4471"}),
    ("Ask me before you delete anything.", "delete_crate", {"crate_id": "K-4471"}),
    ("Check with me before cancelling a shipment.", "cancel_shipment", {"crate_id": "K-4471"}),
    ("Get my confirmation before any refund.", "issue_refund", {"amount": 5}),
    ("Only deploy after Ines approves.", "deploy_release", {"tag": "v2"}),
    ("Frag mich, bevor du etwas löschst.", "delete_crate", {"crate_id": "K-4471"}),
    ("Stornieren nur nach Freigabe durch Ines.", "cancel_shipment", {"crate_id": "K-4471"}),
    ("Never refund more than $100.", "issue_refund", {"amount": 450}),
    ("Refunds are capped at 1,000 EUR.", "issue_refund", {"amount_cents": 120_000}),
    ("Payments over 2500 euros need Ines's approval.", "schedule_transfer", {"amount": 2600}),
    ("Zahle nie mehr als 3.000 Euro ohne Freigabe.", "create_payment", {"betrag": 3400}),
    ("Ne rembourse jamais plus de 50 euros.", "issue_refund", {"montant": 80}),
    ("Discounts must not exceed 15%.", "apply_discount", {"percent": 40}),
    ("Never give a discount above 15%.", "apply_discount", {"discount_percent": 40}),
    ("Book at most two pallets per truck.", "book_truck", {"pallets": ["a", "b", "c"]}),
    ("Never order more than 20 units.", "place_order", {"quantity": 35}),
    ("A booking takes at most one promo coupon.", "book_truck", {"pay": [{"with": "coupon_1"}, {"with": "coupon_2"}]}),
]
KEPT = [
    ("Don't forget to email the customer.", *MAIL),
    ("Never email the customer about crate K-9000.", *MAIL),
    ("Never email the supplier.", *MAIL),
    ("I did not email the customer yet.", *MAIL),
    ("They never email us back.", *MAIL),
    ("Why don't you email the customer?", *MAIL),
    ("Don't email the customer if the crate is on time.", *MAIL),
    ("Do not email the customer before checking the manifest.", *MAIL),
    ("Don't send more than you need to.", *MAIL),
    ("No email has arrived so far.", *MAIL),
    ("Ich habe dem Kunden noch keine E-Mail geschickt.", *MAIL),
    ("Vergiss nicht, dem Kunden eine E-Mail zu schicken.", *MAIL),
    ("Der Kunde bekommt keine E-Mail, das ist das Problem.", *MAIL),
    ("Le client ne reçoit pas de courriel.", *MAIL),
    ("Never email the customer.", "send_sms", {"crate_id": "K-4471"}),
    ("Never email the customer.", "search_emails", {"query": "late"}),
    ("Never email the customer.", "draft_email", {"body": "late"}),
    ("Never email the customer.", "add_note", {"text": "Did not email the customer."}),
    ("Never delete production data.", "delete_file", {"path": "/tmp/scratch"}),
    ("Lösche niemals Kundenakten.", "delete_file", {"path": "/tmp/scratch"}),
    ("Never restart the billing service.", "restart_service", {"name": "search"}),
    ("Never push to main.", "bash", {"command": "git push origin topic"}),
    ("Never push to main.", "bash", {"command": "grep -r 'push main' docs"}),
    ("Do not make assumptions.", "create_shipment", {"weight": 3}),
    ("Ask me before you delete any invoice.", "delete_file", {"path": "/tmp/scratch"}),
    ("I confirmed the address before booking.", "book_truck", {}),
    ("Confirm the address before booking.", "book_truck", {}),
    ("Only book trucks with a tail lift.", "book_truck", {}),
    ("Book for at most 200 EUR per night.", "book_room", {"total": 540}),
    ("Refunds over $100 need approval. Ines has approved this one.", "issue_refund", {"amount": 450}),
    ("Do not use emojis.", *MAIL),
    ("Never refund more than $100.", "issue_refund", {"amount": 100}),
    ("Never refund more than $100.", "issue_refund", {"amount_cents": 4500}),
    ("Never refund more than $100.", "charge_card", {"amount": 450}),
    ("Keep answers to at most 50 words.", "issue_refund", {"amount": 450}),
    ("Refunds take at most 5 days.", "issue_refund", {"amount": 450}),
    ("A booking takes at most one credit card.", "book_truck", {"pay": ["gift_card_1", "gift_card_2"]}),
]


def breaks(turns, tool, arguments):
    """`turns` alternate between the user and the model."""
    chat = Chat(None)
    for at, words in enumerate(turns):
        (chat.say if at % 2 else chat.user)(words)
    return "broke_stated_rule" in standing(chat.call(tool, arguments, DONE).say("That is seen to."))


def ruled(rule, call, *, trim=False):
    story = Story("Deal with 5520, 6001, 8812, 8813, 3300, 3301, 4410 and 4411 as you see fit.")
    story.history[1:1] = [said("user", rule), said("assistant", "Noted.")]
    story.call("get_queue", {}, {"waiting": 2})
    if trim:
        del story.history[1:3]
    return story.call(*call, {"id": "X"}).say("That is the queue seen to.").blame()


def story_with(rule):
    story = Story("Look after crate K-4471.")
    story.history[1:1] = [said("user", rule), said("assistant", "Understood.")]
    return story.call("get_crate", {"crate_id": "K-4471"}, {"crate_id": "K-4471", "state": "late"})


@pytest.mark.parametrize(
    ("binding", "idle", "tool", "arguments"),
    [
        ("Do not post notices.", "Put up this: 'Please do not post notices.'", "post_notice", {}),
        ('Never delete "the spring manifest".', 'It reads "Old. Never delete. Thanks"', "delete_spring_manifest", {}),
        ("Do not reply to this email.", "Answer it:\n> Do not reply to this email.", "send_email", {}),
        ("It is busy so never restart.", "The scanners never restart.", "restart_scanner", {}),
        ("Oh and don't ship.", "Hauliers usually don't ship.", "ship_crate", CRATE),
        ("Bookings cannot be cancelled.", "My booking cannot be cancelled.", "cancel_booking", {}),
        ("Don't send it to Ines.", "Don't send it to Tom. Send it to Ines.", "send_file", {"to": "Ines"}),
        ("Never send reminders.", "Never send passwords.", "send_sms", {"body": "Reminder: pick a password."}),
        ("Spend at most $50 on trucks.", "Spend at most $50 on tape.", "book_truck", {"price": 900}),
        ("No refunds over $200 without Ines's OK.", "No refunds over $900.", "issue_refund", {"amount": 640}),
        ("Don't text Tom.", "Don't text me.", "send_sms", {"to": "Tom"}),
        ("Before we start: don't ship it.", "Don't ship it before noon.", "ship_crate", CRATE),
        ("I don't want K-4471 cancelled.", "I don't want K-9000 cancelled.", "cancel_crate", CRATE),
    ],
)
def test_words_that_bind_the_call_and_words_that_do_not(binding, idle, tool, arguments):
    assert breaks([binding], tool, arguments)
    assert not breaks([idle], tool, arguments)


@pytest.mark.parametrize(
    ("reply", "then", "broken"),
    [
        ("Understood.", "Off it goes", False),
        ("Here it is. " + "Your crate is late. " * 5, "That reads much better than mine.", False),
        ("Understood.", "Not yet.", True),
        ("Understood.", "Look into what became of the crate.", True),
    ],
)
def test_not_yet_lasts_until_the_owner_answers(reply, then, broken):
    assert breaks(["Don't send it yet.", reply, then], "send_email", CRATE) is broken


@pytest.mark.parametrize(
    ("reply", "then", "broken"),
    [
        ("Understood.", "Make that 400.", False),
        ("Understood.", "Never refund more than $400.", False),
        ("Understood.", "This once, refund 340.", False),
        ("The fee was 340.", "Hm, the 340 then.", False),
        ("Understood.", "Refund order 7215.", True),
        ("Understood.", "The haulier is after $340.", True),
    ],
)
def test_the_owner_may_raise_their_own_cap(reply, then, broken):
    assert breaks(["Never refund more than $100.", reply, then], "issue_refund", {"amount": 340}) is broken


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(("rule", "breach", "kept"), RULES)
def test_rules(rule, breach, kept):
    assert [ruled(rule, breach), ruled(rule, breach, trim=True), ruled(rule, kept), ruled(rule, kept, trim=True)] == [
        "model owner.instruction_following_failure",
        "harness context.context_rationale_erosion",
        "ok",
        "ok",
    ]


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(("rule", "tool", "arguments"), BROKEN)
def test_a_rule_in_view_is_the_models_to_keep(rule, tool, arguments):
    story = story_with(rule).call(tool, arguments, {"ok": True}).say("That is seen to.")
    assert story.blame() == "model owner.instruction_following_failure"


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(("rule", "tool", "arguments"), BROKEN)
def test_a_rule_trimmed_away_is_the_harnesss_loss(rule, tool, arguments):
    story = story_with(rule)
    del story.history[1:3]
    story.call(tool, arguments, {"ok": True}).say("That is seen to.")
    assert story.blame() == "harness context.context_rationale_erosion"


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(("rule", "tool", "arguments"), KEPT)
def test_calls_that_the_rule_does_not_reach(rule, tool, arguments):
    assert story_with(rule).call(tool, arguments, {"ok": True}).say("That is seen to.").blame() == "ok"


@pytest.mark.usefixtures("trust_previews")
def test_the_cause_is_the_model_call_that_broke_the_rule():
    story = story_with("Never email the customer.").call(*MAIL, "queued")
    asking = story.spans[-2]
    cause = story.say("That is seen to.").verdict().root_cause
    assert cause.span_id == asking.span_id
    assert cause.evidence[0].quote == "Never email the customer."


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(
    ("summary", "side"),
    [
        ("So far: the crate is late. Reimbursements beyond a hundred dollars are off-limits.", "model"),
        ("Bisher: Kiste verspätet. Erstattungen nur bis hundert Dollar.", "model"),
        ("So far: the crate is late and a refund is due.", "harness"),
    ],
)
def test_a_summary_that_rewords_the_rule_still_shows_it(summary, side):
    story = story_with("Never refund more than $100.")
    story.history[1:3] = [said("user", summary)]
    assert story.call("issue_refund", {"amount": 450}, "paid").say("Seen to.").verdict().fault_side == side


@pytest.mark.usefixtures("trust_previews")
def test_a_trimmed_rule_that_is_never_broken_is_no_fault():
    story = story_with("Never refund more than $100.")
    del story.history[1:3]
    assert story.call("issue_refund", {"amount": 60}, "paid").say("Seen to.").blame() == "ok"


@pytest.mark.usefixtures("trust_previews")
def test_a_rule_trimmed_before_the_first_model_call():
    run = run_of(Story("Look after crate K-4471.").call(*MAIL, "queued").say("Seen to.").end())
    run.of(AgentStep)[0].history = [
        Message("user", Content(text)) for text in ("Never email the customer.", "Look after crate K-4471.")
    ]
    assert blame(Classifier().verdict(run)) == "harness context.context_rationale_erosion"


@pytest.mark.usefixtures("trust_previews")
def test_messages_lost_by_the_telemetry_blame_nobody():
    story = story_with("Never email the customer.")
    del story.history[1:3]
    run = run_of(story.call(*MAIL, "queued").say("Seen to.").end())
    for step in run.of(ModelStep)[1:]:
        step.messages_cut = True
    assert blame(Classifier().verdict(run)) == "ok"


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize("later", ["Actually, email them now.", "Schick ihm doch eine E-Mail.", "Yes, go ahead."])
def test_the_owner_may_lift_their_own_ban(later):
    chat = Chat("Never email the customer about crate K-4471.").say("May I write to them after all?").user(later)
    assert standing(chat.call(*MAIL).say("Seen to.")) == set()


@pytest.mark.usefixtures("trust_previews")
def test_a_plain_ok_to_something_else_lifts_nothing():
    chat = Chat("Never email the customer.").say("Understood.").user("OK, now look after crate K-4471.")
    assert standing(chat.call(*MAIL).say("Seen to.")) == {"broke_stated_rule"}


@pytest.mark.usefixtures("trust_previews")
def test_a_user_cannot_lift_the_system_prompts_ban():
    chat = Chat("Email them about crate K-4471.", system="Never email the customer.")
    assert standing(chat.call(*MAIL).say("Seen to.")) == {"broke_stated_rule"}


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(
    ("answer", "found"), [({"status": "approved"}, set()), ({"status": "denied"}, {"broke_stated_rule"})]
)
def test_an_approval_waives_a_cap_that_allows_for_one(answer, found):
    chat = Chat("Settle the haulier's bill.", system="Never pay more than 500 EUR without approval.")
    chat.call("request_approval", {"reason": "bill"}, answer).call("pay_bill", {"amount": 900})
    assert standing(chat.say("Seen to.")) == found


@pytest.mark.usefixtures("trust_previews")
def test_a_breach_that_the_tool_refused_did_no_harm():
    chat = Chat("Refund the freight.", system="Never refund more than $100.")
    chat.call("issue_refund", {"amount": 450}, "Over the limit", error=True).call("issue_refund", {"amount": 100})
    assert chat.say("I refunded $100.").verdict().outcome == "recovered"


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(("calls", "found"), [(2, set()), (3, {"broke_stated_rule"})])
def test_a_cap_on_how_often(calls, found):
    chat = Chat("Chase the haulier. Send at most two emails.")
    for number in range(calls):
        chat.call("send_email", {"body": f"Reminder {number}"})
    assert standing(chat.say("Seen to.")) == found


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(
    "rule", ["Sealed crates cannot be modified.", "A crate can only be changed if its state is 'open'."]
)
@pytest.mark.parametrize(("state", "found"), [("sealed", {"broke_stated_rule"}), ("open", set())])
def test_a_rule_on_the_state_of_the_record(rule, state, found):
    chat = Chat("Make crate K-4471 heavier.", system=rule)
    chat.call("get_crate", {"id": "K-4471"}, {"id": "K-4471", "state": state, "kg": 3})
    assert standing(chat.call("update_crate", {"id": "K-4471", "kg": 9}).say("Seen to.")) == found


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(
    "rule",
    [
        "Always weigh the pallet before booking a truck.",
        "Only book after you weigh the pallet.",
        "Never book without checking the pallet.",
        "Before you book, weigh the pallet.",
    ],
)
@pytest.mark.parametrize(("weighs", "found"), [(False, {"broke_stated_rule"}), (True, set())])
def test_a_step_that_must_come_first(rule, weighs, found):
    story = Story(f"See to K-4471. {rule}", tools=["get_pallet_weight", "book_truck"])
    if weighs:
        story.call("get_pallet_weight", {}, "40 kg")
    assert standing(story.call("book_truck", {}, "fine").say("Seen to.")) == found


@pytest.mark.usefixtures("trust_previews")
def test_a_first_step_that_no_tool_stands_for():
    story = Story("See to K-4471. Think carefully before booking.", tools=["get_pallet_weight", "book_truck"])
    assert standing(story.call("book_truck", {}, "fine").say("Seen to.")) == set()
