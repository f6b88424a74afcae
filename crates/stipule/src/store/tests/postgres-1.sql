-- The tables of format 1.
CREATE TABLE stipule_format (version integer NOT NULL);
CREATE TABLE stipule_spaces (
    id serial PRIMARY KEY,
    name text NOT NULL UNIQUE,
    clock bigint NOT NULL DEFAULT 0,
    entries bigint NOT NULL DEFAULT 0
);
CREATE TABLE stipule_rows (
    space integer NOT NULL,
    key bytea NOT NULL,
    version bigint NOT NULL,
    expires bigint,
    value text NOT NULL,
    PRIMARY KEY (space, key)
);
CREATE TABLE stipule_journal (
    space integer NOT NULL,
    number bigint NOT NULL,
    at bigint NOT NULL,
    entry text NOT NULL,
    PRIMARY KEY (space, number)
);

-- Commits a group of batches in one round trip, so that no lock waits on a client, and gives those
-- that conflicted. A batch's version is `base` plus its number. Each array of batch numbers says which batch the arrays beside it belong to.
-- No batch in a group touches a row that an earlier one writes.
CREATE FUNCTION stipule_commit(
    in_space integer, batches integer, durable boolean,
    expect_batch integer[], expect_key bytea[], expect_version bigint[],
    delete_batch integer[], delete_from bytea[], delete_before bytea[],
    put_batch integer[], put_key bytea[], put_expires bigint[], put_value text[],
    entry_batch integer[], entry_at bigint[], entry_text text[],
    OUT base bigint, OUT conflicted integer[]
) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    last_entry bigint;
BEGIN
    -- A stronger setting, which waits for standbys too, is left as it is.
    IF NOT durable OR current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', CASE WHEN durable THEN 'on' ELSE 'off' END, true);
    END IF;
    UPDATE stipule_spaces SET clock = clock + batches, entries = entries + cardinality(entry_batch)
    WHERE id = in_space
    RETURNING clock - batches, entries - cardinality(entry_batch) INTO STRICT base, last_entry;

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
INSERT INTO stipule_format VALUES (1);
