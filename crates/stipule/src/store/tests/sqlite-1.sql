-- The tables of format 1.
PRAGMA journal_mode = WAL;
CREATE TABLE rows (key BLOB PRIMARY KEY, version INTEGER NOT NULL, expires INTEGER, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE journal (number INTEGER PRIMARY KEY, at INTEGER NOT NULL, entry TEXT NOT NULL);
CREATE TABLE clock (version INTEGER NOT NULL);
INSERT INTO clock VALUES (0);
PRAGMA user_version = 1;
