-- What one build derived from one revision of a run. It only saves time, and can be emptied at any moment.
CREATE TABLE kept_scores (
    run TEXT PRIMARY KEY REFERENCES runs (id),
    revision BIGINT NOT NULL,
    build TEXT NOT NULL,
    scores TEXT NOT NULL
);
