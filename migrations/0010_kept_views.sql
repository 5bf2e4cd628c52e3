-- More of what one build derived from one revision of a run: each metric's list of traces, and the values in the user's
-- own columns. Like `kept_scores`, it only saves time, and can be emptied at any moment.
CREATE TABLE kept_views (
    run TEXT NOT NULL REFERENCES runs (id),
    name TEXT NOT NULL,
    revision BIGINT NOT NULL,
    build TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (run, name)
);
