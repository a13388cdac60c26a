-- Who loaded, ran, trained and checked what.

create table installation (
    only_row boolean primary key default true check (only_row),
    timezone text,
    retained_from date
);
insert into installation default values;

create table batch_log (
    batch_id integer generated always as identity primary key,
    kind text not null,
    origin text not null,
    fingerprint text,
    loaded_by text not null,
    loaded_at timestamptz not null default clock_timestamp(),
    counts jsonb not null default '{}'
);
create index on batch_log (fingerprint);

create table reject_log (
    -- The same row of the same origin is recorded once, however often it is read.
    digest uuid primary key,
    batch_id integer not null,
    outcome text not null,
    line bigint,
    meter_id text,
    cause text not null,
    content text not null
);
create index on reject_log (batch_id);

create table pull_marks (
    source text primary key,
    state jsonb not null
);

create table run_log (
    run_id integer generated always as identity primary key,
    kind text not null,
    started_by text not null,
    -- One process sees an attended run through, and holds an advisory lock while it lives.
    attended boolean not null,
    version text not null,
    settings jsonb not null,
    first_day date,
    last_day date,
    state text not null default 'running' check (state in ('running', 'succeeded', 'failed', 'interrupted')),
    started_at timestamptz not null default clock_timestamp(),
    finished_at timestamptz,
    summary jsonb not null default '{}',
    error text
);

create table model_versions (
    model_id integer generated always as identity primary key,
    kind text not null,
    scope text not null,
    profile text not null,
    version integer not null,
    run_id integer,
    first_day date not null,
    last_day date not null,
    seed bigint not null,
    settings jsonb not null,
    metrics jsonb not null,
    curves jsonb not null,
    weights bytea not null,
    is_active boolean not null default false,
    note text not null default '',
    trained_at timestamptz not null default clock_timestamp(),
    unique (kind, scope, profile, version)
);
-- Weights do not compress.
alter table model_versions alter weights set storage external;
create unique index on model_versions (kind, scope, profile) where is_active;

create table model_activations (
    activation_id integer generated always as identity primary key,
    model_id integer not null references model_versions,
    activated_by text not null,
    why text not null,
    is_rolled_back boolean not null default false,
    activated_at timestamptz not null default clock_timestamp()
);
create index on model_activations (model_id);

create table check_log (
    run_id integer not null,
    stage text not null,
    shard integer,
    check_name text not null,
    severity text not null,
    day date,
    passed boolean not null,
    observed double precision,
    detail text not null,
    checked_at timestamptz not null default clock_timestamp()
);
create index on check_log (run_id);

create table day_holds (
    day date not null,
    check_name text not null,
    run_id integer not null,
    detail text not null,
    primary key (day, check_name)
);

create table day_releases (
    day date not null,
    released_by text not null,
    reason text not null,
    released_at timestamptz not null default clock_timestamp()
);
