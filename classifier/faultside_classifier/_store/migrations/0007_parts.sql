-- The parts of a span that was too large for one record of the log, until the last of them has been read.
CREATE TABLE parts (
    trace_id TEXT NOT NULL REFERENCES traces ON DELETE CASCADE,
    whole TEXT NOT NULL,
    place INTEGER NOT NULL,
    payload BLOB NOT NULL,
    PRIMARY KEY (trace_id, whole, place)
);
