-- Version 2. The tables of version 1 that it replaces are set aside, and `from_0_1_0.rs` carries their rows over.

-- First, since on PostgreSQL this waits for the transaction of a replica that still runs 0.1.0.
ALTER TABLE summary RENAME TO totals;
ALTER TABLE calls RENAME TO calls_1;
ALTER TABLE call_keys RENAME TO call_keys_1;
DROP INDEX calls_by_owner;
DROP INDEX calls_by_expiry;
DROP INDEX calls_uncollected;
DROP TABLE key_index;

-- When a lease was last renewed. If that lies ahead, the clock has been set back.
ALTER TABLE owners ADD COLUMN renewed INTEGER;

-- Calls that wait, run, are paused or are remembered, and undo steps. `state` and `intent` are the truth.
-- A hold and an MCP task are a call that somebody waits for, by its public id. A call that runs elsewhere has a lease
-- whose holder is its caller, and is due when that lapses.
CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    random TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    holder TEXT,
    due INTEGER,
    undoes INTEGER,
    undo_conversation TEXT,
    state TEXT NOT NULL,
    undo TEXT,
    intent TEXT NOT NULL,
    arguments TEXT
) STRICT;
CREATE INDEX calls_by_holder ON calls (holder) WHERE holder IS NOT NULL;
CREATE INDEX calls_by_due ON calls (due) WHERE due IS NOT NULL;
CREATE INDEX undo_steps_by_call ON calls (undoes) WHERE undoes IS NOT NULL;
CREATE INDEX undo_steps_by_conversation ON calls (undo_conversation) WHERE undo_conversation IS NOT NULL;

-- The keys by which a repeat finds its call. The index may lack those of the calls after `keys_indexed` in the totals.
CREATE TABLE call_keys (call INTEGER, key TEXT, PRIMARY KEY (call, key)) STRICT, WITHOUT ROWID;
CREATE TABLE key_index (key TEXT PRIMARY KEY, call INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- The handle of each request to a person. While it waits, the request itself is in its call's state.
CREATE TABLE requests (
    handle TEXT PRIMARY KEY,
    call INTEGER NOT NULL,
    tool TEXT NOT NULL,
    waiting_since INTEGER,
    counted_for TEXT,
    votes INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    notice_due INTEGER,
    notice_failures INTEGER NOT NULL,
    verdict TEXT
) STRICT;
CREATE INDEX requests_waiting ON requests (waiting_since, call) WHERE waiting_since IS NOT NULL;
CREATE INDEX requests_counted ON requests (counted_for) WHERE counted_for IS NOT NULL;
CREATE INDEX requests_decided ON requests (expires) WHERE verdict IS NOT NULL;
CREATE INDEX requests_by_notice ON requests (notice_due) WHERE notice_due IS NOT NULL;

-- How much of the store each principal's calls take.
CREATE TABLE holdings (principal TEXT PRIMARY KEY, calls INTEGER NOT NULL, bytes INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- The last writes in each series of calls, by which a record is known to be stale.
CREATE TABLE series (key TEXT PRIMARY KEY, expires INTEGER NOT NULL, data TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE INDEX series_by_expiry ON series (expires);

-- What an imported tool was pinned as. Its source gives no version, so that is empty.
CREATE TABLE pins (tool TEXT, version TEXT, hash TEXT NOT NULL, definition TEXT NOT NULL, PRIMARY KEY (tool, version)) STRICT;

-- What counts against a rate limit, a budget or a grant. `amount` is an exact decimal, or null for one use. `call` is the
-- call that gives it back if it plainly had no effect.
ALTER TABLE rate_uses RENAME TO spends;
ALTER TABLE spends ADD COLUMN amount TEXT;
ALTER TABLE spends ADD COLUMN call INTEGER;
CREATE INDEX spends_by_call ON spends (call) WHERE call IS NOT NULL;

-- The tables from here on are empty in this version.

-- Each policy file under its hash, standing approvals, and keyed digests of what a principal has read from a labelled tool.
CREATE TABLE policies (hash TEXT PRIMARY KEY, data TEXT NOT NULL) STRICT;
CREATE TABLE grants (id TEXT PRIMARY KEY, subject TEXT NOT NULL, expires INTEGER, data TEXT NOT NULL) STRICT;
CREATE INDEX grants_by_subject ON grants (subject);
CREATE TABLE sightings (subject TEXT, piece TEXT, expires INTEGER NOT NULL, PRIMARY KEY (subject, piece)) STRICT, WITHOUT ROWID;
CREATE INDEX sightings_by_expiry ON sightings (expires);

-- Arguments and results beside the chain, under the id of their call or record.
CREATE TABLE journal (id TEXT PRIMARY KEY, principal TEXT NOT NULL, expires INTEGER NOT NULL, data TEXT NOT NULL) STRICT;
CREATE INDEX journal_by_principal ON journal (principal);
CREATE INDEX journal_by_expiry ON journal (expires);

-- Records that a replica has committed, and that have yet to be sealed into the chain.
CREATE TABLE unsealed_records (holder TEXT, number INTEGER, time INTEGER NOT NULL, data TEXT NOT NULL, PRIMARY KEY (holder, number)) STRICT;
