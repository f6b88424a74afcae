-- From format 1. Its gateways would not see newer claims, so this takes away what they read and commit with.
-- The new name waits for their commits that hold the lock, and fails those that are waiting for it.
ALTER TABLE stipule_spaces RENAME COLUMN clock TO version;
DROP FUNCTION stipule_commit;
