-- Meter data. A series is one meter's channel at one interval length. Its readings are stored a row a day, in
-- arrays that are indexed by slot (from 1), sized for a day of 25 hours, and hold NaN where nothing was read.

create table meter_list (
    meter_key integer generated always as identity primary key,
    meter_id text not null unique,
    feeder_id text,
    phase text,
    nominal_volt double precision not null default 230,
    max_kw double precision,
    active_from timestamptz,
    active_to timestamptz
) with (fillfactor = 90);
create index on meter_list (feeder_id) where feeder_id is not null;

-- A feeder too large to clean as one block, such as a placeholder for "unknown". Its meters are cleaned one by one.
create table oversized_feeders (feeder_id text primary key);

create table series (
    series_id integer generated always as identity primary key,
    meter_key integer not null,
    channel text not null,
    minutes smallint not null,
    -- The starts of the first and last interval reported; null for a meter that is due and has never reported.
    first_ts timestamptz,
    last_ts timestamptz,
    unique (meter_key, channel, minutes)
) with (fillfactor = 50);

create table calendar (
    minutes smallint not null,
    day date not null,
    slot smallint not null,
    ts timestamptz not null,
    primary key (day, minutes, slot)
);
create index on calendar (ts);

-- Only ever added to. A correction is a new row that holds the whole day; the highest batch is current.
create table raw_days (
    day date not null,
    series_id integer not null,
    batch_id integer not null,
    present smallint not null,
    implausible smallint not null,
    source_estimated bytea not null,
    readings double precision[] not null,
    primary key (day, series_id, batch_id)
) partition by range (day);
alter table raw_days alter readings set storage plain;

-- What cleaning made of a raw day. A slot that `slots` does not list is valid, and its value is the raw one.
create table clean_days (
    digest bigint not null,
    published_at timestamptz not null,
    raw_kwh double precision,
    clean_kwh double precision,
    day date not null,
    series_id integer not null,
    run_id integer not null,
    batch_id integer,
    model_id integer,
    voltage_model_id integer,
    -- Set where a long estimate drew on other days: data up to `reach_to` can still change it, and if its gap is
    -- still open on `expires_on`, the gap is too long and the estimate is withdrawn.
    reach_to date,
    expires_on date,
    valid smallint not null,
    suspect smallint not null,
    replaced smallint not null,
    estimated smallint not null,
    missing smallint not null,
    verified smallint not null,
    edited smallint not null,
    out_of_band smallint not null,
    unlisted_reason text,
    unexpected_slots smallint[],
    slots smallint[],
    slot_values double precision[],
    qualities text[],
    reasons text[],
    methods text[],
    flag_slots smallint[],
    flag_reasons text[],
    flag_scores double precision[],
    primary key (day, series_id)
) partition by range (day);
create index on clean_days (series_id, day);
create index on clean_days (reach_to) where reach_to is not null;

create table clean_history (like clean_days, superseded_at timestamptz not null, superseded_by_run integer not null);
create index on clean_history (series_id, day);
create index on clean_history (superseded_at);

-- Events cut at midnight, so that a day is published without touching its neighbours. The view joins them up.
create table event_pieces (
    start_ts timestamptz not null,
    end_ts timestamptz not null,
    impact_kwh double precision not null,
    day date not null,
    series_id integer not null,
    starts_day boolean not null,
    ends_day boolean not null,
    reason text not null
) partition by range (day);
create index on event_pieces (series_id, day);
create index on event_pieces (start_ts);

create table voltage_days (
    digest bigint not null,
    cleaned_mae_volt double precision not null,
    cleaned_mse_volt2 double precision not null,
    raw_mae_volt double precision not null,
    raw_mse_volt2 double precision not null,
    day date not null,
    series_id integer not null,
    run_id integer not null,
    batch_id integer not null,
    model_id integer not null,
    cleaned_count smallint not null,
    raw_count smallint not null,
    model_fits boolean not null,
    predicted real[] not null,
    predicted_from_raw real[] not null,
    primary key (day, series_id)
) partition by range (day);
alter table voltage_days alter predicted set storage plain, alter predicted_from_raw set storage plain;
create index on voltage_days (series_id, day);
create index on voltage_days (model_id, day) where not model_fits;

-- A meter's habits, as little-endian float32. All NaN where its history up to `last_day` was too little.
create table meter_profiles (
    model_id integer not null,
    series_id integer not null,
    last_day date not null,
    is_usable boolean not null,
    profile bytea not null,
    primary key (model_id, series_id)
);
alter table meter_profiles alter profile set storage plain;

create table override_log (
    override_id integer generated always as identity primary key,
    meter_key integer not null references meter_list,
    channel text not null,
    from_ts timestamptz not null,
    to_ts timestamptz not null check (to_ts > from_ts),
    -- Null accepts the raw values.
    value double precision,
    reason text not null,
    made_by text not null,
    made_at timestamptz not null default clock_timestamp(),
    undone_by text,
    undone_at timestamptz,
    undo_reason text
);
create index on override_log (meter_key);

-- Ingest notes the days that changed in `arrivals`. Planning widens them into `pending`, the days to compute again,
-- and a shard takes its days from there in the transaction that publishes them.
create table arrivals (series_id integer not null, first_day date not null, last_day date not null);
create table pending (meter_key integer not null, first_day date not null, last_day date not null);
create index on pending (meter_key);

-- Readings are due up to `reported_until`, and on the days that a run named.
create table horizon (
    only_row boolean primary key default true check (only_row),
    reported_from timestamptz,
    reported_until timestamptz
);
insert into horizon default values;
create table named_days (day date primary key);

-- Apart from `horizon`, so that planning never waits for a long ingest.
create table planning (
    only_row boolean primary key default true check (only_row),
    planned_from timestamptz,
    planned_until timestamptz,
    history_until date
);
insert into planning default values;

create table run_shards (
    run_id integer not null,
    shard integer not null,
    first_day date not null,
    last_day date not null,
    meter_keys integer[] not null,
    held_days date[] not null,
    guarded_from date,
    summary jsonb,
    primary key (run_id, shard)
);

-- Whole days that passed the input checks. Late readings for them need not pass again.
create table accepted_days (day date primary key, meters_reporting integer not null);
