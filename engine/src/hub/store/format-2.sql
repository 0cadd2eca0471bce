-- Version 2 of the stored format adds the semantic space.

CREATE TABLE containers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    settings TEXT NOT NULL,
    ontology BLOB NOT NULL
) STRICT;

CREATE TABLE entries (
    container INTEGER, id INTEGER, body BLOB NOT NULL,
    PRIMARY KEY (container, id)
) STRICT, WITHOUT ROWID;
