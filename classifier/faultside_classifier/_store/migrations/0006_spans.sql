-- Payloads are compressed from here on, and a shared one is read after the run's earlier shared ones: see payloads.py.
ALTER TABLE chunks ADD COLUMN shared INTEGER NOT NULL DEFAULT 0;

-- The replies of models that each trace holds, by a hash of their ids.
CREATE TABLE responses (
    trace_id TEXT NOT NULL REFERENCES traces ON DELETE CASCADE,
    response TEXT NOT NULL,
    PRIMARY KEY (trace_id, response)
);
CREATE INDEX responses_by_response ON responses (response);

-- Spans that look like an agent's and could not be read, counted by what they seem to be.
CREATE TABLE unread (
    service TEXT NOT NULL,
    seems TEXT NOT NULL,
    advice TEXT NOT NULL,
    spans BIGINT NOT NULL,
    last_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (service, seems)
);
