CREATE TABLE public.marks (
    format_version smallint NOT NULL,
    target text NOT NULL,
    partition jsonb NOT NULL,
    dag_id text NOT NULL,
    task_id text NOT NULL,
    run_id text NOT NULL,
    map_index integer NOT NULL,
    extract_started_at timestamp with time zone NOT NULL,
    loaded_at timestamp with time zone NOT NULL,
    read bigint NOT NULL,
    inserted bigint NOT NULL,
    updated bigint NOT NULL,
    unchanged bigint NOT NULL,
    duplicates bigint NOT NULL,
    rejected bigint NOT NULL,
    deleted bigint NOT NULL
);
CREATE TABLE public.rejects (
    format_version smallint NOT NULL,
    target text NOT NULL,
    partition jsonb NOT NULL,
    dag_id text NOT NULL,
    task_id text NOT NULL,
    run_id text NOT NULL,
    map_index integer NOT NULL,
    row_number bigint NOT NULL,
    column_name text,
    reason text NOT NULL,
    record jsonb,
    rejected_at timestamp with time zone NOT NULL,
    fingerprint bytea NOT NULL
);
INSERT INTO public.marks VALUES (1, 'public.sales', '{"day": {"end": "2026-01-02", "start": "2026-01-01"}}', '', '', '', -1, '2026-12-25 08:31:27.227775+00', '2026-12-25 08:31:27.254238+00', 3, 1, 0, 0, 0, 2, 0);
INSERT INTO public.rejects VALUES (1, 'public.sales', '{"day": {"end": "2026-01-02", "start": "2026-01-01"}}', '', '', '', -1, 2, 'amount', '2.5 is not a whole number', '{"id": 2, "day": "2026-01-01", "amount": 2.5}', '2026-12-25 08:31:27.236411+00', '\xe12977e84921510f5c55e5177bc67af859d70fab2cb16361ab8f22e959503a5c');
INSERT INTO public.rejects VALUES (1, 'public.sales', '{"day": {"end": "2026-01-02", "start": "2026-01-01"}}', '', '', '', -1, 3, 'amount', 'invalid input syntax for type integer: "x"', '{"id": "3", "day": "2026-01-01", "amount": "x"}', '2026-12-25 08:31:27.236411+00', '\x8e7607294b1419a410e81e5183f3618fbc8ae7b86f5ebe79aa922d1e6539490d');
ALTER TABLE ONLY public.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (target, partition, dag_id, task_id, run_id, map_index);
ALTER TABLE ONLY public.rejects
    ADD CONSTRAINT rejects_pkey PRIMARY KEY (fingerprint);
