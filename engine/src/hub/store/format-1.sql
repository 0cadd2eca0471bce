-- Version 1 of the stored format. Times are microseconds since 1970, and each body is a parcel.

CREATE TABLE facts (name TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;

-- A stream or a query without a name has been deleted, and what it owned is being removed.
CREATE TABLE streams (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT UNIQUE,
    has_retention INTEGER NOT NULL DEFAULT 0,
    record TEXT NOT NULL
) STRICT;

-- Events and advances of watermarks, in the one order.
CREATE TABLE log (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    stream INTEGER NOT NULL,
    last_offset INTEGER NOT NULL,
    count INTEGER NOT NULL,
    earliest INTEGER NOT NULL,
    latest INTEGER NOT NULL,
    arrived INTEGER NOT NULL,
    lateness INTEGER,
    watermark_before INTEGER NOT NULL,
    watermark_after INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX log_by_stream ON log (stream, last_offset, position);

-- Finds repeated events, and the events between two times. It grows at its end, as time does.
CREATE TABLE events (
    stream INTEGER, time INTEGER, digest_high INTEGER, digest_low INTEGER, offset INTEGER NOT NULL,
    PRIMARY KEY (stream, time, digest_high, digest_low)
) STRICT, WITHOUT ROWID;

-- Four bytes of hash for each event's name. A sorted index would dirty a page for every event.
CREATE TABLE names (stream INTEGER, block INTEGER, hashes BLOB NOT NULL, UNIQUE (stream, block)) STRICT;

CREATE TABLE requests (
    stream INTEGER, key BLOB, digest BLOB NOT NULL, offset INTEGER NOT NULL, receipt TEXT NOT NULL,
    PRIMARY KEY (stream, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX requests_by_offset ON requests (stream, offset);

CREATE TABLE queries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT UNIQUE,
    settings TEXT NOT NULL,
    reads TEXT NOT NULL,
    stopped TEXT,
    acknowledged INTEGER NOT NULL DEFAULT 0,
    removed_seq INTEGER NOT NULL DEFAULT 0,
    removed_bytes INTEGER NOT NULL DEFAULT 0,
    charter TEXT NOT NULL
) STRICT;

CREATE TABLE checkpoints (query INTEGER PRIMARY KEY, body BLOB NOT NULL) STRICT;

-- Runs of reports. `total_bytes` counts this body and all the query's earlier ones.
CREATE TABLE reports (
    query INTEGER, last_seq INTEGER, stored INTEGER NOT NULL, total_bytes INTEGER NOT NULL, body BLOB NOT NULL,
    UNIQUE (query, last_seq)
) STRICT;

-- The static data and the ontology: a snapshot, and then the changes to it.
CREATE TABLE changes (id INTEGER PRIMARY KEY, body BLOB NOT NULL) STRICT;
