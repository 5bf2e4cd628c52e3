-- The title of the pin that a comment was about, once that pin has been removed.
ALTER TABLE comments ADD COLUMN removed_pin TEXT;

-- Every name that a member has signed in under. Comments and labels are signed by name, so nobody else may take one.
CREATE TABLE used_names (
    person TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (person, name)
);
INSERT INTO used_names (person, name)
    SELECT id, name FROM people WHERE has_joined = 1 UNION SELECT person, author FROM comments WHERE person != 'local';

-- Who is presenting a review, and which page they show. It can be emptied at any moment.
CREATE TABLE presenters (
    review TEXT PRIMARY KEY,
    -- Identifies the presenter's browser tab.
    token TEXT NOT NULL,
    name TEXT NOT NULL,
    address TEXT NOT NULL,
    -- When the tab last reported, in milliseconds since 1970.
    seen BIGINT NOT NULL
);
