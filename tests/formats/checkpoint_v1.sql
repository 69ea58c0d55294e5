-- Two pages of a read into public.items, as version 1 saves them. The records are JSON, compressed with zlib.
CREATE TABLE resilience_reads_v1 (
    id text PRIMARY KEY,
    task text NOT NULL,
    series text NOT NULL,
    fingerprint text NOT NULL,
    owner uuid NOT NULL,
    restarted boolean NOT NULL DEFAULT false,
    started_at timestamptz NOT NULL DEFAULT now(),
    touched_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE resilience_pages_v1 (
    read_id text REFERENCES resilience_reads_v1 ON DELETE CASCADE,
    number integer,
    progress text NOT NULL,
    records bytea NOT NULL,
    PRIMARY KEY (read_id, number)
);
INSERT INTO resilience_reads_v1 (id, task, series, fingerprint, owner) VALUES (
    '9c0d2c853c42c5b8bc922d7bb36968d9252a9f4fc80a1dcc4f0720f2bce96ed8',
    'dag task run -1', '0', '', '00000000-0000-4000-8000-000000000001');
INSERT INTO resilience_pages_v1 VALUES (
    '9c0d2c853c42c5b8bc922d7bb36968d9252a9f4fc80a1dcc4f0720f2bce96ed8', 0,
    '{"lane":0,"pages":1,"count":2,"total":null,"position":"c2","digest":"b4846908a846719bd0113251ba573fd0","withheld":[]}',
    '\x78018bae56ca4c51b232d051ca4bcc4d55b252ca2c49cd553050aad5814818a24a182ad5c6020082380ee9');
INSERT INTO resilience_pages_v1 VALUES (
    '9c0d2c853c42c5b8bc922d7bb36968d9252a9f4fc80a1dcc4f0720f2bce96ed8', 1,
    '{"lane":0,"pages":2,"count":4,"total":null,"position":"c4","digest":"77dbcff36b18bbc2fda50bd31129abdf","withheld":[]}',
    '\x78018bae56ca4c51b232d251ca4bcc4d55b252ca2c49cd553052aad5814818a34a182bd5c6020082f80ef1');
