-- What only PostgreSQL has, so that replicas can write side by side. `rows/batch.rs` explains it. This runs after each
-- upgrade, and after rows have been copied in.

-- Each transaction takes its ids from the stretch after one of these numbers.
CREATE SEQUENCE IF NOT EXISTS ids INCREMENT 65536;
SELECT setval('ids', greatest((SELECT last_value FROM ids), (SELECT (data::jsonb->>'last_id')::bigint FROM totals)));

-- Here every key is in the index, whose uniqueness is the last word on a race.
INSERT INTO key_index SELECT key, call FROM call_keys ON CONFLICT DO NOTHING;
UPDATE totals SET data = (data::jsonb - 'indexing' || jsonb_build_object('keys_indexed', coalesce(data::jsonb->'last_id', '0')))::text;

-- Takes what it can of `locks`, and returns the others. Integrations that share a database share no lock.
CREATE OR REPLACE FUNCTION refused_locks(locks jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_agg(lock::bigint), '[]') FROM jsonb_array_elements_text(locks) AS lock
            WHERE NOT pg_try_advisory_xact_lock(lock::bigint # hashtextextended(current_schema(), 0)));
END $$;

-- Everything that a batch starts with. It is read after the locks are taken, so it has what their last holders wrote.
CREATE OR REPLACE FUNCTION open_batch(process bigint, wants jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    refused jsonb;
BEGIN
    PERFORM pg_advisory_xact_lock(process # hashtextextended(current_schema(), 0));
    refused := refused_locks(wants->'locks');
    RETURN jsonb_build_object(
        'refused', refused,
        'now', floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint,
        'last_id', nextval('ids'),
        'totals', (SELECT data FROM totals),
        'keys', (SELECT coalesce(jsonb_object_agg(key, call), '{}') FROM key_index
                 WHERE key = ANY (ARRAY(SELECT jsonb_array_elements_text(wants->'keys')))));
END $$;

-- Writes what all replicas share. It is sent in one message with its COMMIT, so no replica can stall while it has the totals.
CREATE OR REPLACE FUNCTION close_batch() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    batch jsonb := nullif(current_setting('cameleer.batch', true), '')::jsonb;
    kept jsonb;
    first_seq bigint;
    last_seq bigint;
    last_hash text;
    opening text;
    fields text;
    line text;
    lines text[] := '{}';
    last_turn bigint;
BEGIN
    IF batch IS NULL THEN
        RETURN;
    END IF;
    SELECT jsonb_build_object('switch_revision', 0, 'policy_revision', 0, 'head', jsonb_build_object('seq', 0, 'hash', repeat('0', 64)))
        || data::jsonb INTO kept FROM totals FOR UPDATE;
    -- No claim commits after a switch or a policy that it has not seen.
    IF NOT kept @> (batch->'expected') THEN
        RAISE serialization_failure;
    END IF;
    kept := kept || (batch->'set');
    kept := kept || (SELECT coalesce(jsonb_object_agg(key, greatest(coalesce((kept->>key)::bigint, 0) + value::bigint, 0)), '{}')
                     FROM jsonb_each_text(batch->'add'));

    -- The same bytes as `Entry::seal` writes.
    first_seq := (kept#>>'{head,seq}')::bigint;
    last_seq := first_seq;
    last_hash := kept#>>'{head,hash}';
    opening := ',"time":"' || to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') || '"';
    FOR fields IN SELECT jsonb_array_elements_text(batch->'records') LOOP
        last_seq := last_seq + 1;
        line := '{"seq":' || last_seq || opening || fields || ',"prev":"' || last_hash || '"';
        last_hash := encode(sha256(convert_to(line || '}', 'UTF8')), 'hex');
        lines := lines || (line || ',"hash":"' || last_hash || '"}');
    END LOOP;
    INSERT INTO audit SELECT first_seq + place, lines[place], nullif(entry, '')
        FROM jsonb_array_elements_text(batch->'journal') WITH ORDINALITY AS journal (entry, place);

    -- Only this transaction's own rows are below zero.
    last_turn := greatest((kept->>'last_id')::bigint, (batch->>'last_id')::bigint);
    IF (batch->>'turns')::bigint > 0 THEN
        UPDATE requests SET changed = last_turn - changed WHERE changed < 0;
        UPDATE sightings SET id = last_turn - id WHERE id < 0;
        last_turn := last_turn + (batch->>'turns')::bigint;
    END IF;

    IF batch->'holdings' <> '{}' THEN
        INSERT INTO holdings SELECT key, (value->>0)::bigint, (value->>1)::bigint FROM jsonb_each(batch->'holdings')
            ON CONFLICT (principal) DO UPDATE SET calls = holdings.calls + excluded.calls, bytes = holdings.bytes + excluded.bytes;
        DELETE FROM holdings WHERE principal = ANY (ARRAY(SELECT jsonb_object_keys(batch->'holdings'))) AND calls <= 0;
    END IF;
    IF batch->'balances' <> '{}' THEN
        INSERT INTO balances SELECT key, value->>0, value->>1, value->>2 FROM jsonb_each(batch->'balances')
            ON CONFLICT (key) DO UPDATE SET total = trim_scale(balances.total::numeric + excluded.total::numeric)::text,
            budget = coalesce(excluded.budget, balances.budget), principal = coalesce(excluded.principal, balances.principal);
        DELETE FROM balances WHERE key = ANY (ARRAY(SELECT jsonb_object_keys(batch->'balances'))) AND total::numeric = 0;
    END IF;

    UPDATE totals SET data = (kept || jsonb_build_object(
        'head', jsonb_build_object('seq', last_seq, 'hash', last_hash),
        'synced', last_seq, 'last_id', last_turn, 'keys_indexed', last_turn))::text;
END $$;
