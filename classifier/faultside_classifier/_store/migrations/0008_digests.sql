-- What each run leaves for the others of its conversation, or for later readers of a memory key. `data` is JSON.
CREATE TABLE digests (
    run_id TEXT NOT NULL REFERENCES traces ON DELETE CASCADE,
    subject TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (run_id, subject)
);
CREATE INDEX digests_by_subject ON digests (subject, at);

-- What each verdict asked about other runs, with a hash of the answer. Once the answer changes, it needs revising.
CREATE TABLE recalls (
    run_id TEXT NOT NULL REFERENCES traces ON DELETE CASCADE,
    place INTEGER NOT NULL,
    subject TEXT NOT NULL,
    since DOUBLE PRECISION NOT NULL,
    until DOUBLE PRECISION NOT NULL,
    most INTEGER NOT NULL,
    answer TEXT NOT NULL,
    PRIMARY KEY (run_id, place)
);
CREATE INDEX recalls_by_subject ON recalls (subject, until);

-- Runs to check against the digests once more, by whichever worker holds the partition `part`.
CREATE TABLE unsettled (
    run_id TEXT NOT NULL REFERENCES traces ON DELETE CASCADE,
    part INTEGER NOT NULL,
    PRIMARY KEY (run_id, part)
);
