-- Version 6. A search by tool, principal or decision no longer reads the hashes of every call's arguments.

-- Short hashes of the tools, principals and decisions in each full block of records, and of its digests of arguments.
-- A block from before this version has all of them in both.
ALTER TABLE audit_blocks RENAME TO block_digests;
CREATE TABLE block_names (block INTEGER PRIMARY KEY, hashes TEXT NOT NULL) STRICT;
INSERT INTO block_names SELECT block, hashes FROM block_digests;
