-- Version 3 of the stored format lets queries whose windows hold the same events share a checkpoint.

-- The body lists its queries. One that has a row in `checkpoints` goes by that instead.
CREATE TABLE shared_checkpoints (id INTEGER PRIMARY KEY, body BLOB NOT NULL) STRICT;
