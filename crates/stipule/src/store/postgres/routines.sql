-- Reads and commits are routines so that the server keeps their plans. A pooler such as PgBouncer
-- may give each statement another connection, so the client can neither prepare nor set anything.

-- A crash can lose the latest facts. It also empties an unlogged table, and so ends every epoch.
DROP TABLE IF EXISTS stipule_epochs;
CREATE UNLOGGED TABLE stipule_epochs (space integer PRIMARY KEY, epoch bigint NOT NULL);

-- Loads rows as they stood at one moment. `part` is -1 for a key, or a range's position from 1. It is 0
-- for the space itself, whose `expires` holds the epoch. It raises no_data_found if the space needs setting up.
CREATE OR REPLACE FUNCTION stipule_read(space_name text, keys bytea[], firsts bytea[], afters bytea[], limits bigint[])
RETURNS TABLE (part bigint, key bytea, version bigint, expires bigint, value text)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    in_space integer;
BEGIN
    SELECT s.id, 0, '', s.version, e.epoch # (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint, ''
    INTO STRICT in_space, part, key, version, expires, value
    FROM stipule_spaces s JOIN stipule_epochs e ON e.space = s.id WHERE s.name = space_name;
    RETURN NEXT;

    RETURN QUERY
    SELECT -1::bigint, hit.* FROM unnest(keys) AS wanted (key), LATERAL (
        SELECT r.key, r.version, r.expires, r.value FROM stipule_rows r
        WHERE r.space = in_space AND r.key = wanted.key LIMIT 1) hit
    UNION ALL
    SELECT wanted.position, hit.*
    FROM unnest(firsts, afters, limits) WITH ORDINALITY AS wanted (first, after, most, position), LATERAL (
        SELECT r.key, r.version, r.expires, r.value FROM stipule_rows r
        WHERE r.space = in_space AND r.key >= wanted.first AND r.key < wanted.after ORDER BY r.key LIMIT wanted.most) hit;
END
$$;

-- Commits a group of batches in one round trip, so that no lock waits on a client, and gives those
-- that conflicted. A batch's version is `base` plus its number. Each array of batch numbers says which batch the arrays beside it belong to.
-- No batch in a group touches a row that an earlier one writes.
CREATE OR REPLACE PROCEDURE stipule_write(
    space_name text, batches integer, durable boolean,
    expect_batch integer[], expect_key bytea[], expect_version bigint[],
    delete_batch integer[], delete_from bytea[], delete_before bytea[],
    put_batch integer[], put_key bytea[], put_expires bigint[], put_value text[],
    entry_batch integer[], entry_at bigint[], entry_text text[],
    INOUT base bigint, INOUT conflicted integer[]
) LANGUAGE plpgsql
AS $$
DECLARE
    in_space integer;
    last_entry bigint;
BEGIN
    -- Rows are read after the lock is taken, and must show what was committed before that.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    SET LOCAL plan_cache_mode = force_generic_plan;
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off;
    SET LOCAL jit = off;
    -- A stronger setting, which waits for standbys too, is left as it is.
    IF NOT durable OR current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', CASE WHEN durable THEN 'on' ELSE 'off' END, true);
    END IF;
    UPDATE stipule_spaces SET version = version + batches, entries = entries + cardinality(entry_batch)
    WHERE name = space_name
    RETURNING id, version - batches, entries - cardinality(entry_batch) INTO STRICT in_space, base, last_entry;

    SELECT coalesce(array_agg(e.batch), '{}') INTO conflicted
    FROM unnest(expect_batch, expect_key, expect_version) AS e (batch, key, version)
    WHERE e.version <> coalesce((SELECT r.version FROM stipule_rows r WHERE r.space = in_space AND r.key = e.key), 0);

    DELETE FROM stipule_rows WHERE ctid = ANY (ARRAY(
        SELECT found.ctid
        FROM unnest(delete_batch, delete_from, delete_before) AS d (batch, first, after),
        LATERAL (SELECT ctid FROM stipule_rows r WHERE r.space = in_space AND r.key >= d.first AND r.key < d.after OFFSET 0) found
        WHERE d.batch <> ALL (conflicted)
    ));

    INSERT INTO stipule_rows
    SELECT in_space, p.key, base + p.batch, p.expires, p.value
    FROM unnest(put_batch, put_key, put_expires, put_value) AS p (batch, key, expires, value)
    WHERE p.batch <> ALL (conflicted)
    ON CONFLICT (space, key) DO UPDATE SET version = excluded.version, expires = excluded.expires, value = excluded.value;

    INSERT INTO stipule_journal
    SELECT in_space, last_entry + j.position, j.at, j.entry
    FROM unnest(entry_batch, entry_at, entry_text) WITH ORDINALITY AS j (batch, at, entry, position)
    WHERE j.batch <> ALL (conflicted);
END
$$;
