-- Version 1, as 0.1.0 made it. A new store is made like this, and then upgraded. For PostgreSQL, the types are respelt.
-- Times are milliseconds since 1970. Columns exist for look-ups; the JSON in `data` and `state` is the truth.

-- One row, which every transaction reads first: the chain's head and the counts behind the limits.
CREATE TABLE summary (data TEXT NOT NULL) STRICT;
INSERT INTO summary VALUES ('{}');

CREATE TABLE meta (name TEXT PRIMARY KEY, data TEXT NOT NULL) STRICT;

CREATE TABLE audit (seq INTEGER PRIMARY KEY, line TEXT NOT NULL) STRICT;

-- Short hashes of the values in each full block of records.
CREATE TABLE audit_blocks (block INTEGER PRIMARY KEY, hashes TEXT NOT NULL) STRICT;

-- The processes that have opened the store and not closed it. `expires` ends a replica's lease.
CREATE TABLE owners (id TEXT PRIMARY KEY, replica TEXT NOT NULL, expires INTEGER, reading TEXT NOT NULL) STRICT;

-- Calls that wait, run, or are remembered. Only remembered ones expire, and no id is used twice.
CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    owner TEXT,
    expires INTEGER,
    uncollected_by TEXT,
    state TEXT NOT NULL,
    data TEXT NOT NULL
) STRICT;
CREATE INDEX calls_by_owner ON calls (owner, expires) WHERE owner IS NOT NULL;
CREATE INDEX calls_by_expiry ON calls (expires) WHERE expires IS NOT NULL;
CREATE INDEX calls_uncollected ON calls (uncollected_by) WHERE uncollected_by IS NOT NULL;

-- The keys by which a repeat finds its call. The index may lack those of the calls after the summary's `keys_indexed`.
CREATE TABLE call_keys (call INTEGER, key TEXT, PRIMARY KEY (call, key)) STRICT, WITHOUT ROWID;
CREATE TABLE key_index (key TEXT PRIMARY KEY, call INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- Requests to a person. A decided one stays a while, without arguments, to say who decided it.
CREATE TABLE approvals (
    handle TEXT PRIMARY KEY,
    call INTEGER NOT NULL,
    waiting_since INTEGER,
    counted_for TEXT,
    expires INTEGER NOT NULL,
    notice_due INTEGER,
    data TEXT NOT NULL
) STRICT;
CREATE INDEX approvals_waiting ON approvals (waiting_since, call) WHERE waiting_since IS NOT NULL;
CREATE INDEX approvals_counted ON approvals (counted_for) WHERE counted_for IS NOT NULL;
CREATE INDEX approvals_by_expiry ON approvals (expires);
CREATE INDEX approvals_by_notice ON approvals (notice_due) WHERE notice_due IS NOT NULL;

-- Undo steps, under the id of the call that each undoes.
CREATE TABLE undo_steps (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    expires INTEGER,
    data TEXT NOT NULL
) STRICT;
CREATE INDEX undo_by_conversation ON undo_steps (conversation);
CREATE INDEX undo_by_expiry ON undo_steps (expires) WHERE expires IS NOT NULL;

-- One row for each call that counts against a rate limit.
CREATE TABLE rate_uses (id INTEGER PRIMARY KEY, key TEXT NOT NULL, expires INTEGER NOT NULL) STRICT;
CREATE INDEX rate_uses_by_key ON rate_uses (key, expires);
CREATE INDEX rate_uses_by_expiry ON rate_uses (expires);

-- The agent loop's conversations. `owner` and `turn` say who works on one now.
CREATE TABLE conversations (key TEXT PRIMARY KEY, owner TEXT, turn TEXT, expires INTEGER NOT NULL, data TEXT) STRICT;
CREATE INDEX conversations_by_expiry ON conversations (expires);
