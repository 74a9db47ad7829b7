CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY,
    email TEXT NOT NULL,
    total INTEGER NOT NULL,
    refunded INTEGER NOT NULL DEFAULT 0
);
INSERT INTO orders (id, email, total) VALUES ('A-1', 'first@example.com', 4250), ('B-2', 'second@example.com', 990)
    ON CONFLICT DO NOTHING;
