-- How far a person finds that one step supports its trace's answer. Their second rating of it replaces the first.

CREATE TABLE ratings (
    run TEXT NOT NULL REFERENCES runs (id),
    cell BIGINT NOT NULL,
    position BIGINT NOT NULL,
    step BIGINT NOT NULL,
    rater TEXT NOT NULL,
    rating BIGINT NOT NULL,
    PRIMARY KEY (run, cell, position, step, rater)
);
