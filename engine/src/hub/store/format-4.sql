-- Version 4 of the stored format is for events that come from brokers and go to them. A stream's record may
-- also say how its records are read, and that it collects a subtree.

-- The servers and topics that an entry's events have passed, with commas between.
ALTER TABLE log ADD COLUMN route TEXT;

-- How far each source and sink has got.
CREATE TABLE bookmarks (name TEXT PRIMARY KEY, position TEXT NOT NULL) STRICT, WITHOUT ROWID;
