-- Version 3, for policies. The two tables that it replaces were always empty.

DROP TABLE grants;
DROP TABLE sightings;

-- The sum of the amounts under each key of `spends`.
CREATE TABLE balances (key TEXT PRIMARY KEY, total TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- Standing approvals.
CREATE TABLE grants (id TEXT PRIMARY KEY, expires INTEGER NOT NULL, data TEXT NOT NULL) STRICT;
CREATE INDEX grants_by_expiry ON grants (expires);

-- Keyed digests of what a principal has read and run.
CREATE TABLE sightings (
    id INTEGER PRIMARY KEY,
    subject TEXT NOT NULL,
    tool TEXT NOT NULL,
    since INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    pieces TEXT NOT NULL
) STRICT;
CREATE INDEX sightings_by_subject ON sightings (subject, id);
CREATE INDEX sightings_by_expiry ON sightings (expires);
