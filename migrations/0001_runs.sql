-- Only TEXT and BIGINT, so that the same schema can serve another database. Structured values are JSON.

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    -- A hash of the spec. Running the same spec again finds the run with the highest attempt.
    spec_key TEXT NOT NULL,
    attempt BIGINT NOT NULL,
    spec TEXT NOT NULL,
    created TEXT NOT NULL,
    name TEXT NOT NULL,
    tags TEXT NOT NULL,
    archived BIGINT NOT NULL DEFAULT 0,
    status TEXT NOT NULL,
    message TEXT,
    progress TEXT NOT NULL,
    provenance TEXT,
    revision BIGINT NOT NULL DEFAULT 0,
    -- Who is computing it, and until when (milliseconds since 1970) unless they renew.
    holder TEXT,
    lease_until BIGINT NOT NULL DEFAULT 0,
    cancel_requested BIGINT NOT NULL DEFAULT 0,
    UNIQUE (spec_key, attempt)
);

CREATE TABLE traces (
    run TEXT NOT NULL REFERENCES runs (id),
    cell BIGINT NOT NULL,
    position BIGINT NOT NULL,
    -- First, so that scoring never reads past it into the long text.
    measurement TEXT NOT NULL,
    trace TEXT NOT NULL,
    PRIMARY KEY (run, cell, position)
);

CREATE TABLE memo (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
