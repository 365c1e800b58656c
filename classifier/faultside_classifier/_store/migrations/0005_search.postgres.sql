ALTER TABLE runs ADD COLUMN user_id TEXT;
CREATE INDEX runs_by_user ON runs (user_id, arrived_at) WHERE user_id IS NOT NULL;
CREATE INDEX runs_by_conversation ON runs (conversation_id, arrived_at) WHERE conversation_id IS NOT NULL;
CREATE INDEX runs_by_risk ON runs (risk, run_id);
-- An expression, so that a filter by service stays on the covering index.
CREATE INDEX runs_by_release ON runs (
    (CAST(length(service) AS TEXT) || ' ' || service || COALESCE(' ' || service_version, ''))
);

-- The words by which each run is found.
CREATE TABLE run_words (
    run_id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    words TSVECTOR NOT NULL
);
CREATE INDEX run_index ON run_words USING GIN (words);
