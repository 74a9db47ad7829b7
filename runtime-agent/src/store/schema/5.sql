-- Version 5, for evidence. The tables that it drops were always empty.

DROP TABLE journal;
DROP TABLE unsealed_records;

-- A record's entry in the journal, which is in its row so that a call makes one insert. An erased entry is all spaces.
ALTER TABLE audit ADD COLUMN journal TEXT;

-- The entry for each later record of a call that is still open.
ALTER TABLE calls ADD COLUMN journal TEXT;

-- The larger subtrees of the chain's tree. Each covers the leaves from `place << level` on.
CREATE TABLE subtrees (level INTEGER, place INTEGER, hash TEXT NOT NULL, PRIMARY KEY (level, place)) STRICT, WITHOUT ROWID;

-- The rule whose budget a balance is, and who has last spent from it.
ALTER TABLE balances ADD COLUMN budget TEXT;
ALTER TABLE balances ADD COLUMN principal TEXT;
CREATE INDEX balances_by_budget ON balances (budget) WHERE budget IS NOT NULL;

-- A cache of tools' embeddings.
CREATE TABLE vectors (key TEXT PRIMARY KEY, data TEXT NOT NULL) STRICT;
