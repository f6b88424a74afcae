-- Each contract name is a space. Its row is also the lock that puts its commits in one order.
CREATE TABLE stipule_format (version integer NOT NULL);
CREATE TABLE stipule_spaces (
    id serial PRIMARY KEY,
    name text NOT NULL UNIQUE,
    version bigint NOT NULL DEFAULT 0,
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
