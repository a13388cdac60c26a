-- Reads of cumulative energy registers.

-- Only ever added to. Of the rows for one time, the highest batch is current.
create table register_log (
    read_ts timestamptz not null,
    total_kwh double precision not null,
    multiplier double precision not null,
    meter_key integer not null,
    batch_id integer not null,
    source_estimated boolean not null,
    channel text not null,
    serial text,
    primary key (meter_key, channel, read_ts, batch_id)
);

-- Worked out from the current reads, and again whenever a read nearby arrives. An ordinary read has no row.
create table register_flags (
    read_ts timestamptz not null,
    meter_key integer not null,
    channel text not null,
    flag text not null,
    primary key (meter_key, channel, read_ts)
);

-- Channels whose interval readings are worked out from their register, because no others have come.
create table register_only (meter_key integer not null, channel text not null, primary key (meter_key, channel));
