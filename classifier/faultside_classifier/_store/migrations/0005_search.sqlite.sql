ALTER TABLE runs ADD COLUMN user_id TEXT;
CREATE INDEX runs_by_user ON runs (user_id, arrived_at) WHERE user_id IS NOT NULL;
CREATE INDEX runs_by_conversation ON runs (conversation_id, arrived_at) WHERE conversation_id IS NOT NULL;
-- An expression, so that a filter by service stays on the covering index.
CREATE INDEX runs_by_release ON runs (
    (CAST(length(service) AS TEXT) || ' ' || service || COALESCE(' ' || service_version, ''))
);

-- The words by which each run is found. The index goes by `id`, since VACUUM may renumber the rows of `runs`.
CREATE TABLE run_words (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL UNIQUE REFERENCES runs ON DELETE CASCADE,
    words TEXT NOT NULL
);

-- With the id in the covering index, a word that is in every run costs one scan of numbers.
ALTER TABLE runs ADD COLUMN words_id INTEGER;
DROP INDEX runs_by_arrival;
CREATE INDEX runs_by_arrival ON runs (
    arrived_at, run_id, words_id, service, service_version, known_outcome, known_side, known_mode, flaw_id,
    harm, cost_usd, tokens, risk
);

CREATE VIRTUAL TABLE run_index USING fts5 (
    words, content = 'run_words', content_rowid = 'id', tokenize = 'ascii', columnsize = 0
);
CREATE TRIGGER run_words_added AFTER INSERT ON run_words BEGIN
    UPDATE runs SET words_id = new.id WHERE run_id = new.run_id;
    INSERT INTO run_index (rowid, words) VALUES (new.id, new.words);
END;
CREATE TRIGGER run_words_changed AFTER UPDATE ON run_words BEGIN
    INSERT INTO run_index (run_index, rowid, words) VALUES ('delete', old.id, old.words);
    INSERT INTO run_index (rowid, words) VALUES (new.id, new.words);
END;
CREATE TRIGGER run_words_deleted AFTER DELETE ON run_words BEGIN
    INSERT INTO run_index (run_index, rowid, words) VALUES ('delete', old.id, old.words);
END;
