-- The earlier run that made the fault, where this one only suffered it.
ALTER TABLE runs ADD COLUMN origin_run_id TEXT;
CREATE INDEX runs_with_origin ON runs (flaw_id) WHERE origin_run_id IS NOT NULL;

-- Every change of a flaw's status, and a copy of the settings file's mutes. `earlier_versions` is a JSON list.
CREATE TABLE flaw_changes (
    id SERIAL_KEY,
    flaw_id TEXT NOT NULL,
    status TEXT NOT NULL,
    source TEXT NOT NULL,
    service TEXT,
    ends_at DOUBLE PRECISION,
    version TEXT,
    run_id TEXT,
    reason TEXT NOT NULL,
    made_by TEXT,
    made_at DOUBLE PRECISION NOT NULL,
    undone_at DOUBLE PRECISION,
    earlier_versions TEXT NOT NULL
);
CREATE INDEX flaw_changes_by_flaw ON flaw_changes (flaw_id);

-- Runs whose flaw has yet to be looked at. The stream only appends here; what is news is decided off its path.
CREATE TABLE unnoticed_runs (
    id SERIAL_KEY,
    run_id TEXT NOT NULL
);
INSERT INTO unnoticed_runs (run_id) SELECT run_id FROM runs WHERE known_outcome = 'failed' AND flaw_id IS NULL;

-- The flaws that each service has had. `known_since` is when one was announced as new or as a regression.
CREATE TABLE flaws_seen (
    flaw_id TEXT NOT NULL,
    service TEXT NOT NULL,
    last_at DOUBLE PRECISION NOT NULL,
    known_since DOUBLE PRECISION,
    rose_at DOUBLE PRECISION,
    PRIMARY KEY (flaw_id, service)
);
INSERT INTO flaws_seen (flaw_id, service, last_at, known_since)
    SELECT flaw_id, service, MAX(arrived_at), MIN(arrived_at) FROM runs WHERE flaw_id IS NOT NULL GROUP BY 1, 2;

-- What is to be told. The evidence is read from the run on sending, so no text from a trace is kept here.
CREATE TABLE notices (
    id SERIAL_KEY,
    kind TEXT NOT NULL,
    flaw_id TEXT NOT NULL,
    service TEXT NOT NULL,
    run_id TEXT NOT NULL,
    noticed_at DOUBLE PRECISION NOT NULL,
    detail TEXT NOT NULL
);

-- How far each webhook, known by a hash of its URL, has got. Whoever moves `due_at` holds it until then.
CREATE TABLE webhooks (
    name TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    due_at DOUBLE PRECISION NOT NULL,
    failures INTEGER NOT NULL,
    rested_at DOUBLE PRECISION NOT NULL
);

-- What `faultside forget` was asked for: a run's id, or a hash of a user's or a conversation's. `residue` is 1 while
-- the span log may hold bytes of it, and 2 while the store may too.
CREATE TABLE forgotten (
    subject TEXT PRIMARY KEY,
    forgotten_at DOUBLE PRECISION NOT NULL,
    residue INTEGER NOT NULL
);
CREATE INDEX forgotten_with_residue ON forgotten (residue) WHERE residue > 0;
