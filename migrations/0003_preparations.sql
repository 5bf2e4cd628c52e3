-- How one repeat of one cell was set up, or why it failed.

CREATE TABLE preparations (
    run TEXT NOT NULL REFERENCES runs (id),
    cell BIGINT NOT NULL,
    repeat BIGINT NOT NULL,
    preparation TEXT NOT NULL,
    -- The chosen examples. Last, so that pages never read past them.
    chats TEXT NOT NULL,
    PRIMARY KEY (run, cell, repeat)
);
