-- A person's reading of one hinted trace. A second label of the same trace by the same person replaces the first.

CREATE TABLE labels (
    run TEXT NOT NULL REFERENCES runs (id),
    cell BIGINT NOT NULL,
    position BIGINT NOT NULL,
    kind TEXT NOT NULL,
    labeller TEXT NOT NULL,
    admission TEXT NOT NULL,
    PRIMARY KEY (run, cell, position, kind, labeller)
);
