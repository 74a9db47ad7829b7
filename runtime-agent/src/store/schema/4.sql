-- Version 4, for holds, tasks and notices.

-- A row that was given out when the request was last opened, voted on, closed or reported on.
ALTER TABLE requests ADD COLUMN changed INTEGER NOT NULL DEFAULT 0;
UPDATE requests SET changed = call WHERE verdict IS NULL;
CREATE INDEX requests_by_change ON requests (changed);

-- What each channel has yet to be told of a request. While `holder` sends it, it is due when that is given up on, and
-- `again` says that the request has changed meanwhile.
CREATE TABLE notices (
    handle TEXT,
    channel TEXT,
    due INTEGER,
    holder TEXT,
    again INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    told TEXT,
    PRIMARY KEY (handle, channel)
) STRICT;
CREATE INDEX notices_by_due ON notices (channel, due) WHERE due IS NOT NULL;
INSERT INTO notices
    SELECT handle, 'endpoint', notice_due, NULL, 0, notice_failures, NULL FROM requests WHERE notice_due IS NOT NULL;
DROP INDEX requests_by_notice;
ALTER TABLE requests DROP COLUMN notice_due;
ALTER TABLE requests DROP COLUMN notice_failures;

-- A task follows its call until that has an outcome, and then keeps the outcome until it `expires`.
CREATE TABLE tasks (id TEXT PRIMARY KEY, call INTEGER NOT NULL, expires INTEGER, data TEXT NOT NULL, outcome TEXT) STRICT;
CREATE INDEX tasks_open ON tasks (call) WHERE expires IS NULL;
CREATE INDEX tasks_by_expiry ON tasks (expires) WHERE expires IS NOT NULL;
