-- A store as faultside 0.1.0 wrote it. Never edit it: add a file for each release that changes what is stored.
BEGIN TRANSACTION;
CREATE TABLE chunks (
    trace_id TEXT NOT NULL REFERENCES traces ON DELETE CASCADE,
    upto INTEGER NOT NULL,
    pinned INTEGER NOT NULL,
    payload BLOB NOT NULL,
    PRIMARY KEY (trace_id, upto)
);
INSERT INTO "chunks" VALUES('aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',2,1,X'0AA2050A180A160A0C736572766963652E6E616D6512060A0473686F701285050A0012D0020A10AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA12080000000000000002220800000000000000012A12657865637574655F746F6F6C20746F74616C30013900656DF6855734164100CA3A14865734164A270A1567656E5F61692E6F7065726174696F6E2E6E616D65120E0A0C657865637574655F746F6F6C4A1B0A1067656E5F61692E746F6F6C2E6E616D6512070A05746F74616C4A280A1A67656E5F61692E746F6F6C2E63616C6C2E617267756D656E7473120A0A087B226E223A20317D4A250A1767656E5F61692E746F6F6C2E63616C6C2E726573756C74120A0A08666F756E642069745A52090000A0D8855734161209657863657074696F6E1A1C0A0E657863657074696F6E2E74797065120A0A084B65794572726F721A1E0A11657863657074696F6E2E6D65737361676512090A07277072696365277A1512114B65794572726F723A2027707269636527180212AD020A10AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA120800000000000000012A12696E766F6B655F6167656E7420636C65726B3001390000A0D885573416410094D54F865734164A270A1567656E5F61692E6F7065726174696F6E2E6E616D65120E0A0C696E766F6B655F6167656E744A1C0A1167656E5F61692E6167656E742E6E616D6512070A05636C65726B4A190A0E6661756C74736964652E6B696E6412070A056167656E744A1A0A146661756C74736964652E7370616E5F636F756E74120218025A52090000A0D8855734161209657863657074696F6E1A1C0A0E657863657074696F6E2E74797065120A0A084B65794572726F721A1E0A11657863657074696F6E2E6D65737361676512090A07277072696365277A1512114B65794572726F723A20277072696365271802');
INSERT INTO "chunks" VALUES('bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb',1,0,X'0A89020A180A160A0C736572766963652E6E616D6512060A0473686F7012EC010A0012E7010A10BBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBB12080000000000000002220800000000000000012A12657865637574655F746F6F6C2071756F746530013900656DF6855734164100CA3A14865734164A270A1567656E5F61692E6F7065726174696F6E2E6E616D65120E0A0C657865637574655F746F6F6C4A1B0A1067656E5F61692E746F6F6C2E6E616D6512070A0571756F74654A280A1A67656E5F61692E746F6F6C2E63616C6C2E617267756D656E7473120A0A087B226E223A20317D4A250A1767656E5F61692E746F6F6C2E63616C6C2E726573756C74120A0A08666F756E642069747A00');
CREATE TABLE cursors (
    log TEXT NOT NULL,
    part INTEGER NOT NULL,
    position BIGINT NOT NULL,
    PRIMARY KEY (log, part)
);
INSERT INTO "cursors" VALUES('sqlite:acd759ed5da042a5a122575bdc8b8ded',0,2);
CREATE TABLE detector_marks (
    run_id TEXT NOT NULL,
    detector TEXT NOT NULL,
    was_right INTEGER NOT NULL,
    PRIMARY KEY (run_id, detector)
);
CREATE TABLE faultside_schema (version INTEGER PRIMARY KEY);
INSERT INTO "faultside_schema" VALUES(1);
INSERT INTO "faultside_schema" VALUES(2);
INSERT INTO "faultside_schema" VALUES(3);
CREATE TABLE feedback (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    delivery TEXT,
    received_at DOUBLE PRECISION NOT NULL,
    applied INTEGER NOT NULL,
    kept INTEGER NOT NULL DEFAULT 0,
    version INTEGER NOT NULL,
    body TEXT NOT NULL,
    UNIQUE (run_id, delivery)
);
INSERT INTO "feedback" VALUES(1,'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','outcome',NULL,1800000000.0,1,0,1,'{"run_id":"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa","success":false,"source":"api","by":null,"note":"","score":null,"key":null}');
CREATE TABLE feedback_counted (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    fact TEXT NOT NULL,
    PRIMARY KEY (run_id, fact)
);
INSERT INTO "feedback_counted" VALUES('aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','reported');
INSERT INTO "feedback_counted" VALUES('aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','failed');
CREATE TABLE findings (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    finding_id TEXT NOT NULL,
    mode TEXT NOT NULL,
    fault_side TEXT NOT NULL,
    detector TEXT NOT NULL,
    stability TEXT NOT NULL,
    recovered INTEGER NOT NULL,
    withdrawn INTEGER NOT NULL,
    found_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (run_id, finding_id)
);
INSERT INTO "findings" VALUES('aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','tool_crash:0000000000000002','tool.crash','harness','tool_crash','stable',0,0,1800000000.0);
CREATE TABLE heartbeats (
    trace_id TEXT NOT NULL REFERENCES traces ON DELETE CASCADE,
    step_id TEXT NOT NULL,
    seen_ns BIGINT NOT NULL,
    payload BLOB NOT NULL,
    PRIMARY KEY (trace_id, step_id)
);
INSERT INTO "heartbeats" VALUES('bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb','0000000000000003',1600000003000000000,X'0AAC020A180A160A0C736572766963652E6E616D6512060A0473686F70128F020A00128A020A10BBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBB12080000000000000004220800000000000000032A10686561727462656174206578706F727430013900F9A26D8657341641005E708B865734164A180A0E6661756C74736964652E6B696E6412060A04746F6F6C4A210A156661756C74736964652E63616C6C65652E6E616D6512080A066578706F72744A1A0A106661756C74736964652E73746174757312060A046F70656E4A2C0A1E6661756C74736964652E6865617274626561742E73746172745F74696D65120A1880DEA090E3F0959A164A330A1D6661756C74736964652E6865617274626561742E706172656E745F696412120A10303030303030303030303030303030317A00');
CREATE TABLE judge_jobs (
    run_id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    reason INTEGER NOT NULL,
    queued_at DOUBLE PRECISION NOT NULL,
    due_at DOUBLE PRECISION NOT NULL,
    attempts INTEGER NOT NULL
);
CREATE TABLE judge_replies (
    request TEXT PRIMARY KEY,
    received_at DOUBLE PRECISION NOT NULL,
    reply TEXT NOT NULL
);
CREATE TABLE judge_spend (
    day INTEGER PRIMARY KEY,
    tokens BIGINT NOT NULL
);
CREATE TABLE quarantine (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    set_aside_at DOUBLE PRECISION NOT NULL,
    reason TEXT NOT NULL,
    origin TEXT NOT NULL,
    error TEXT NOT NULL
);
CREATE TABLE runs (
    run_id TEXT PRIMARY KEY,
    service TEXT NOT NULL,
    outcome TEXT NOT NULL,
    fault_side TEXT,
    mode TEXT,
    detector TEXT,
    flaw_id TEXT,
    harm INTEGER NOT NULL,
    known_outcome TEXT NOT NULL,
    known_side TEXT,
    known_mode TEXT,
    known_source TEXT,
    reported_outcome TEXT,
    service_version TEXT,
    model TEXT,
    conversation_id TEXT,
    task TEXT,
    variant TEXT,
    risk DOUBLE PRECISION NOT NULL,
    cost_usd DOUBLE PRECISION,
    tokens BIGINT NOT NULL,
    started_at DOUBLE PRECISION,
    duration_s DOUBLE PRECISION,
    revision INTEGER NOT NULL,
    arrived_at DOUBLE PRECISION NOT NULL,
    closed_at DOUBLE PRECISION,
    verdict TEXT NOT NULL
);
INSERT INTO "runs" VALUES('aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','shop','failed','harness','tool.crash','tool_crash','2a0269c208',1,'failed','harness','tool.crash','rule','failure',NULL,NULL,NULL,NULL,NULL,0.9656,NULL,0,1600000000.0,2.0,0,1800000000.0,1800000000.0,'{"run_id":"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa","service":"shop","outcome":"failed","fault_side":"harness","risk":0.9656,"reported_outcome":"failure","root_cause":{"id":"tool_crash:0000000000000002","mode":"tool.crash","edge":"model-tool","fault_side":"harness","component":"tool","layer":"tooling","agent":"invoke_agent clerk","span_id":"0000000000000002","message_index":null,"source":"rule","stability":"stable","confidence":0.85,"recovered":false,"summary":"total raised KeyError on valid arguments","evidence":[{"span_id":"0000000000000002","message_index":null,"quote":"KeyError: ''price''"},{"span_id":"0000000000000002","message_index":null,"quote":"total({\"n\": 1})"}],"repair":"Fix the exception in the tool''s code.","detector":"tool_crash","role":"root_cause","subject":"total","host":null,"signature":"KeyError: ''price''","location":null,"sent":null,"arrived":null},"findings":[{"id":"tool_crash:0000000000000002","mode":"tool.crash","edge":"model-tool","fault_side":"harness","component":"tool","layer":"tooling","agent":"invoke_agent clerk","span_id":"0000000000000002","message_index":null,"source":"rule","stability":"stable","confidence":0.85,"recovered":false,"summary":"total raised KeyError on valid arguments","evidence":[{"span_id":"0000000000000002","message_index":null,"quote":"KeyError: ''price''"},{"span_id":"0000000000000002","message_index":null,"quote":"total({\"n\": 1})"}],"repair":"Fix the exception in the tool''s code.","detector":"tool_crash","role":"root_cause","subject":"total","host":null,"signature":"KeyError: ''price''","location":null,"sent":null,"arrived":null}],"edges":[{"edge":"model-owner","caller":"owner","callee":"invoke_agent clerk","calls":1,"faults":1},{"edge":"model-tool","caller":"invoke_agent clerk","callee":"total","calls":1,"faults":1}],"gaps":[{"kind":"no_model_calls","detail":"No model call was recorded, so what the model was shown is unknown."}],"failure":{"span_id":"0000000000000001","message_index":null,"quote":"KeyError: ''price''"},"service_version":null,"model":null,"conversation_id":null,"task":null,"variant":null,"started_at":1600000000.0,"duration_s":2.0,"input_tokens":0,"output_tokens":0,"cost_usd":null,"claimed_success":false,"measures":{"runs":1.0,"decided_runs":1.0,"failures":1.0,"harness_failures":1.0,"troubled_runs":1.0,"known_failures":1.0,"run_seconds":2.0,"timed_runs":1.0,"runs_within_sla":1.0,"tool_calls":1.0,"tool_errors":1.0,"tool_seconds":0.5},"risk_drivers":[],"notes":[],"judgement":null,"label":null,"revision":0}');
INSERT INTO "runs" VALUES('bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb','shop','running',NULL,NULL,NULL,NULL,0,'running',NULL,NULL,'rule',NULL,NULL,NULL,NULL,NULL,NULL,0.0,NULL,0,1600000000.5,NULL,0,1800000000.0,NULL,'{"run_id":"bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb","service":"shop","outcome":"running","fault_side":null,"risk":0.0,"reported_outcome":null,"root_cause":null,"findings":[],"edges":[],"gaps":[],"failure":null,"service_version":null,"model":null,"conversation_id":null,"task":null,"variant":null,"started_at":1600000000.5,"duration_s":null,"input_tokens":0,"output_tokens":0,"cost_usd":null,"claimed_success":false,"measures":{},"risk_drivers":[],"notes":[],"judgement":null,"label":null,"revision":0}');
CREATE TABLE sightings (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    subject TEXT NOT NULL,
    seen_at DOUBLE PRECISION NOT NULL,
    failed INTEGER NOT NULL,
    detail TEXT,
    PRIMARY KEY (run_id, subject)
);
CREATE TABLE traces (
    trace_id TEXT PRIMARY KEY,
    part INTEGER NOT NULL,
    is_open INTEGER NOT NULL,
    is_run INTEGER NOT NULL,
    first_at DOUBLE PRECISION NOT NULL,
    last_at DOUBLE PRECISION NOT NULL,
    bytes BIGINT NOT NULL,
    changes BIGINT NOT NULL,
    state TEXT NOT NULL
);
INSERT INTO "traces" VALUES('aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',0,0,1,1800000000.0,1800000000.0,677,2,'{"service":"shop","spans":2,"agent_steps":2,"examined":2,"pins":1,"has_root":true,"expected":2,"opened_at":1800000000.0,"closes":1,"findings":1,"listed":true}');
INSERT INTO "traces" VALUES('bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb',0,1,1,1800000000.0,1800000000.0,571,2,'{"service":"shop","spans":1,"agent_steps":1,"examined":1,"heartbeats":1,"opened_at":1800000000.0,"listed":true}');
CREATE INDEX traces_by_age ON traces (is_open, is_run, last_at);
CREATE INDEX sightings_by_subject ON sightings (subject, seen_at);
CREATE INDEX feedback_to_apply ON feedback (received_at) WHERE applied = 0;
CREATE INDEX feedback_to_expire ON feedback (received_at) WHERE kept = 0;
CREATE INDEX judge_jobs_in_order ON judge_jobs (reason, queued_at DESC);
CREATE INDEX judge_replies_by_age ON judge_replies (received_at);
CREATE INDEX runs_by_arrival ON runs (
    arrived_at, run_id, service, service_version, known_outcome, known_side, known_mode, flaw_id,
    harm, cost_usd, tokens, risk
);
CREATE INDEX runs_by_flaw ON runs (flaw_id, arrived_at) WHERE flaw_id IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('feedback',1);
COMMIT;
