-- The public views of meter data and of the audit trail. Their comments are the data dictionary.

-- Comments a view and its columns. Columns that mean the same everywhere need not be given.
create procedure describe_view(view_name text, summary text, columns jsonb) language plpgsql as $$
declare
    column_name text;
begin
    columns := '{
        "meter_id": "The meter, as the source names it.",
        "feeder_id": "The feeder that the meter is on now; null if unknown.",
        "channel": "`p_kw`, `export_kw`, `q_kvar` or `v_volt`. Values are in its unit.",
        "day": "The local day.",
        "ts": "The start of the interval.",
        "minutes": "The length of the interval.",
        "run_id": "The run that wrote the row; see `runs`.",
        "batch_id": "The load that it came with; see `batches`.",
        "raw_value": "The reading as it arrived; null if none did.",
        "value": "The value to use; null only where the quality is `missing`.",
        "quality": "`valid`, `suspect`, `replaced`, `estimated`, `missing`, `verified` or `edited`.",
        "reason": "Why the reading has its quality; null if nothing was found.",
        "method": "How the value was made, where it is not the raw one.",
        "model_id": "The model that was used; see `models`. Null where none was.",
        "voltage_model_id": "The voltage model of the feeder, if it testified that day.",
        "published_at": "When this version was published.",
        "raw_kwh": "Energy in the raw `p_kw` readings.",
        "clean_kwh": "Energy in the cleaned `p_kw` values.",
        "raw_export_kwh": "Energy in the raw `export_kw` readings.",
        "clean_export_kwh": "Energy in the cleaned `export_kw` values.",
        "expected": "Intervals that were due, over all channels: the sum of the seven counts.",
        "valid": "Intervals of quality `valid`.",
        "suspect": "Intervals of quality `suspect`.",
        "replaced": "Intervals of quality `replaced`.",
        "estimated": "Intervals of quality `estimated`.",
        "missing": "Intervals of quality `missing`.",
        "verified": "Intervals of quality `verified`.",
        "edited": "Intervals of quality `edited`."
    }'::jsonb || columns;
    execute format('comment on view %I is %L', view_name, summary);
    for column_name in select attname from pg_attribute where attrelid = view_name::regclass and attnum > 0 loop
        execute format('comment on column %I.%I is %L', view_name, column_name, columns ->> column_name);
    end loop;
end $$;

-- Current and superseded days unfold into intervals in the same way. The limit makes the raw day a lookup: as a plain
-- join, under a filter on `ts`, it is merged in by reading every earlier day.
do $$
declare
    unfold text := $view$
        select m.meter_id, s.channel, c.day, k.ts,
            nullif(r.readings[k.slot], 'NaN') as raw_value,
            case when listed.at is null then r.readings[k.slot] else c.slot_values[listed.at] end as value,
            coalesce(c.qualities[listed.at], 'valid') as quality,
            case when listed.at is null then c.unlisted_reason else c.reasons[listed.at] end as reason,
            c.methods[listed.at] as method,
            s.minutes::integer as minutes, m.feeder_id, c.run_id, c.model_id, c.voltage_model_id, c.published_at %s
        from %I c
        join series s on s.series_id = c.series_id
        join meter_list m on m.meter_key = s.meter_key
        left join lateral (
            select readings from raw_days where (day, series_id, batch_id) = (c.day, c.series_id, c.batch_id) limit 1
        ) r on true
        join calendar k on k.day = c.day and k.minutes = s.minutes
        cross join lateral (select array_position(c.slots, k.slot) as at) listed
        where c.unexpected_slots is null or k.slot <> all (c.unexpected_slots)
    $view$;
begin
    execute 'create view readings_clean as ' || format(unfold, '', 'clean_days');
    execute 'create view readings_history as select *, null::timestamptz as superseded_at from readings_clean union all '
        || format(unfold, ', c.superseded_at', 'clean_history');
end $$;
call describe_view('readings_clean', 'One row per meter, channel and expected interval: the raw and the cleaned value.', '{}');
call describe_view('readings_history', 'Every version of `readings_clean` that was ever published. A day is versioned whole.',
    '{"superseded_at": "When a later version took its place; null for the current one."}');

create function readings_as_of(moment timestamptz) returns setof readings_history language sql stable as $$
    select * from gridqa.readings_history where published_at <= moment and (superseded_at is null or superseded_at > moment)
$$;
comment on function readings_as_of is '`readings_clean` as it stood at that moment.';

create function readings_changed_since(moment timestamptz) returns table (
    meter_id text, channel text, day date, ts timestamptz, old_value double precision, value double precision,
    old_quality text, quality text, reason text, run_id integer
) language sql stable as $$
    select was.meter_id, was.channel, was.day, was.ts, was.value, now.value, was.quality, now.quality, now.reason, now.run_id
    from gridqa.readings_history was
    left join gridqa.readings_clean now using (meter_id, channel, day, ts)
    where was.published_at <= moment and was.superseded_at > moment
        and (was.value, was.quality) is distinct from (now.value, now.quality)
$$;
comment on function readings_changed_since is 'Readings published by that moment whose value or quality is different now.';

create view raw_readings as
select m.meter_id, s.channel, r.day, k.ts, r.readings[k.slot] as raw_value,
    get_bit(r.source_estimated, k.slot - 1) = 1 as source_estimated, s.minutes::integer as minutes, r.batch_id,
    not exists (
        select from raw_days later where later.day = r.day and later.series_id = r.series_id and later.batch_id > r.batch_id
    ) as is_current
from raw_days r
join series s using (series_id)
join meter_list m using (meter_key)
join calendar k on k.day = r.day and k.minutes = s.minutes
where r.readings[k.slot] <> 'NaN';
call describe_view('raw_readings', 'Every version of every raw reading, cleaned yet or not. A day is versioned whole.', '{
    "source_estimated": "The source marked the value as its own estimate.",
    "batch_id": "The load that made this version of the day; see `batches`.",
    "is_current": "No later load has changed the day."}');

create view reading_flags as
select m.meter_id, s.channel, c.day, k.ts, c.flag_reasons[flag.at] as reason, c.flag_scores[flag.at] as score,
    m.feeder_id, c.run_id, c.model_id
from clean_days c
join series s using (series_id)
join meter_list m using (meter_key)
join calendar k on k.day = c.day and k.minutes = s.minutes and k.slot = any (c.flag_slots)
cross join lateral unnest(array_positions(c.flag_slots, k.slot)) flag (at)
where c.flag_slots is not null;
call describe_view('reading_flags', 'One row per reading and check that fired on it.',
    '{"reason": "The check that fired.", "score": "Its score. Higher is more anomalous."}');

create view meter_events as
select m.meter_id, s.channel, e.day, e.start_ts, e.end_ts, e.reason, e.impact_kwh, m.feeder_id
from (
    select series_id, day, start_ts, end_ts, reason, impact_kwh, starts_day from event_pieces where not ends_day
    union all
    select head.series_id, head.day, head.start_ts, whole.end_ts, head.reason, whole.impact_kwh, head.starts_day
    from event_pieces head
    cross join lateral (
        with recursive chain as (
            select head.day, head.end_ts, head.impact_kwh, head.ends_day
            union all
            select p.day, p.end_ts, chain.impact_kwh + p.impact_kwh, p.ends_day
            from chain join event_pieces p
                on chain.ends_day and p.series_id = head.series_id and p.day = chain.day + 1
                and p.starts_day and p.reason = head.reason
        )
        select end_ts, impact_kwh from chain order by day desc limit 1
    ) whole
    where head.ends_day and not exists (
        select from event_pieces p
        where head.starts_day and p.series_id = head.series_id and p.day = head.day - 1
            and p.ends_day and p.reason = head.reason
        offset 0
    )
) e
join series s using (series_id)
join meter_list m using (meter_key)
where not e.starts_day or (
    select not exists (
        select from event_pieces p
        where p.series_id = e.series_id and p.day = e.day - 1 and p.ends_day and p.reason = e.reason
        offset 0
    )
);
call describe_view('meter_events', 'One row per run of readings with one cause. Order by `impact_kwh` to rank them.', '{
    "day": "The local day on which it starts.",
    "start_ts": "The start of its first interval.",
    "end_ts": "The end of its last interval.",
    "reason": "The cause.",
    "impact_kwh": "Energy at stake: what cleaning added or took away, or the energy in suspect readings. Zero for reactive power, voltage and missing readings."}');

create view feeder_outages as
select m.feeder_id, min(e.day) as day, e.start_ts, e.end_ts, count(distinct m.meter_id) as meters
from meter_events e join meter_list m using (meter_id)
where e.reason = 'outage' and m.feeder_id is not null
group by m.feeder_id, e.start_ts, e.end_ts;
call describe_view('feeder_outages', 'One row per loss of supply on a feeder. Its zeros are true, and stay.', '{
    "day": "The local day on which it starts.", "start_ts": "The start of the first dark interval.",
    "end_ts": "The end of the last one.", "meters": "Meters that saw it."}');

create view meter_daily as
select m.meter_id, m.feeder_id, c.day,
    sum(c.raw_kwh) filter (where s.channel = 'p_kw') as raw_kwh,
    sum(c.clean_kwh) filter (where s.channel = 'p_kw') as clean_kwh,
    sum(c.raw_kwh) filter (where s.channel = 'export_kw') as raw_export_kwh,
    sum(c.clean_kwh) filter (where s.channel = 'export_kw') as clean_export_kwh,
    sum(c.valid + c.suspect + c.replaced + c.estimated + c.missing + c.verified + c.edited)::integer as expected,
    sum(c.valid)::integer as valid, sum(c.suspect)::integer as suspect, sum(c.replaced)::integer as replaced,
    sum(c.estimated)::integer as estimated, sum(c.missing)::integer as missing,
    sum(c.verified)::integer as verified, sum(c.edited)::integer as edited
from clean_days c join series s using (series_id) join meter_list m using (meter_key)
group by m.meter_id, m.feeder_id, c.day;
call describe_view('meter_daily', 'One row per meter and day, from totals that are stored when the day is published.', '{}');

-- Summed as decimals, because a sum of doubles depends on the order of the rows.
create view feeder_daily as
select feeder_id, day, count(*) as meters,
    sum(raw_kwh::numeric)::double precision as raw_kwh, sum(clean_kwh::numeric)::double precision as clean_kwh,
    sum(raw_export_kwh::numeric)::double precision as raw_export_kwh,
    sum(clean_export_kwh::numeric)::double precision as clean_export_kwh, sum(expected) as expected,
    sum(valid) as valid, sum(suspect) as suspect, sum(replaced) as replaced, sum(estimated) as estimated,
    sum(missing) as missing, sum(verified) as verified, sum(edited) as edited
from meter_daily where feeder_id is not null
group by feeder_id, day;
call describe_view('feeder_daily', 'One row per feeder and day: `meter_daily` summed.', '{"meters": "Meters that were due."}');

create view voltage_predictions as
select m.meter_id, v.day, k.ts, nullif(r.readings[k.slot], 'NaN') as measured_volt,
    nullif(v.predicted[k.slot], 'NaN') as predicted_volt,
    nullif(v.predicted_from_raw[k.slot], 'NaN') as predicted_from_raw_volt, m.feeder_id, v.run_id, v.model_id
from voltage_days v
join series s using (series_id)
join meter_list m using (meter_key)
left join lateral (
    select readings from raw_days where (day, series_id, batch_id) = (v.day, v.series_id, v.batch_id) limit 1
) r on true
join calendar k on k.day = v.day and k.minutes = s.minutes
where v.predicted[k.slot] <> 'NaN' or v.predicted_from_raw[k.slot] <> 'NaN' or r.readings[k.slot] <> 'NaN';
call describe_view('voltage_predictions', 'One row per meter and interval, on feeders that have a voltage model.', '{
    "measured_volt": "The raw voltage reading.",
    "predicted_volt": "Predicted from the cleaned readings of the feeder, never from the voltage of this meter.",
    "predicted_from_raw_volt": "The same, from the raw readings."}');

create view voltage_errors as
select m.meter_id, m.feeder_id, v.day, e.input, e.mae / m.nominal_volt as mae_pu, e.mse / m.nominal_volt ^ 2 as mse_pu,
    e.mae as mae_volt, e.intervals::integer as intervals, v.model_fits, v.run_id, v.model_id
from voltage_days v
join series s using (series_id)
join meter_list m using (meter_key)
cross join lateral (
    values ('raw', v.raw_mae_volt, v.raw_mse_volt2, v.raw_count),
        ('cleaned', v.cleaned_mae_volt, v.cleaned_mse_volt2, v.cleaned_count)
) e (input, mae, mse, intervals)
where e.intervals > 0;
call describe_view('voltage_errors', 'One row per meter, day and input: how far predictions were from the voltages that cleaning kept.', '{
    "input": "`raw` or `cleaned`: the readings that the prediction was made from.",
    "mae_pu": "Mean absolute error, per unit of the nominal voltage.",
    "mse_pu": "Mean squared error, per unit squared.",
    "mae_volt": "Mean absolute error in volts.",
    "intervals": "Intervals that were compared.",
    "model_fits": "False where the feeder no longer fits its model, which then does not testify."}');

create view voltage_weekly as
select m.meter_id, m.feeder_id, date_trunc('week', c.day::timestamp)::date as week,
    sum(c.valid + c.suspect + c.verified) as intervals, sum(c.out_of_band) as out_of_band,
    sum(c.out_of_band)::double precision / nullif(sum(c.valid + c.suspect + c.verified), 0) as indicative_share
from clean_days c join series s using (series_id) join meter_list m using (meter_key)
where s.channel = 'v_volt'
group by 1, 2, 3;
call describe_view('voltage_weekly', 'One row per meter and week: readings outside the EN 50160 band of 10% around nominal. Indicative only: the standard asks for 10-minute RMS means.', '{
    "week": "The Monday of the week.", "intervals": "Voltage readings that cleaning kept.",
    "out_of_band": "Those outside the band, outages apart.",
    "indicative_share": "Their share. The standard allows 0.05."}');

create view meters as
select meter_id, feeder_id, phase, nominal_volt, max_kw, active_from, active_to, seen.first_ts, seen.last_ts
from meter_list m
cross join lateral (select min(first_ts) as first_ts, max(last_ts) as last_ts from series s where s.meter_key = m.meter_key) seen;
call describe_view('meters', 'One row per meter that has reported or been named.', '{
    "phase": "The phase that it is on.", "nominal_volt": "Its nominal voltage.", "max_kw": "The limit of its connection.",
    "active_from": "Readings are due from then; null means from its first.",
    "active_to": "Readings are due until then.",
    "first_ts": "The start of its first reading.", "last_ts": "The start of its newest reading."}');

create view overrides as
select override_id, meter_id, channel, from_ts, to_ts, value, reason, made_by, made_at, undone_by, undone_at, undo_reason
from override_log join meter_list using (meter_key);
call describe_view('overrides', 'One row per ruling by a person. Where two overlap, the later one holds.', '{
    "override_id": "Its number.", "from_ts": "It covers the intervals that start from here...", "to_ts": "...up to, not including, here.",
    "value": "The value that was set; null where the raw values were accepted.", "reason": "Why, as the person put it.",
    "made_by": "Who made it.", "made_at": "When.", "undone_by": "Who undid it; null while it holds.",
    "undone_at": "When it was undone.", "undo_reason": "Why it was undone."}');

create view runs as
select run_id, kind, state, started_by, started_at, finished_at, first_day, last_day, settings ->> 'profile' as profile,
    (summary ->> 'intervals')::bigint as intervals, (summary ->> 'suspect')::bigint as suspect,
    (summary ->> 'replaced')::bigint as replaced, (summary ->> 'estimated')::bigint as estimated,
    (summary ->> 'missing')::bigint as missing, error, version, summary::text as summary, settings::text as settings
from run_log;
call describe_view('runs', 'One row per run or training.', '{
    "run_id": "Its number.", "kind": "`run`, `train` or `override`.", "state": "`running`, `succeeded`, `failed` or `interrupted`.",
    "started_by": "The user, or the DAG run.", "started_at": "When it started.", "finished_at": "When it ended.",
    "first_day": "The first day that it named, if any.", "last_day": "The last day that it named, if any.",
    "profile": "`default` or `paper`.", "intervals": "Intervals in the days that it published anew.",
    "error": "Why it failed.", "version": "The release of gridqa.", "summary": "All its counts, as JSON.",
    "settings": "The settings in force, as JSON."}');

create view models as
select model_id, kind, scope, profile, version, is_active, first_day, last_day, seed, trained_at, run_id, note,
    metrics::text as metrics, settings::text as settings, curves::text as curves
from model_versions;
call describe_view('models', 'One row per version of a model.', '{
    "model_id": "Its number.", "kind": "`meters`, `voltage` or `grid`.", "scope": "`fleet`, the feeder or the grid.",
    "profile": "`default` or `paper`.", "version": "Counts up within kind, scope and profile.", "is_active": "It is the one in use.",
    "first_day": "The first day that it learnt from.", "last_day": "The last one.", "seed": "The seed of its training.",
    "trained_at": "When it was trained.", "run_id": "The run that trained it.", "note": "Why it did or did not take over.",
    "metrics": "Its measured errors, as JSON.", "settings": "Its settings, as JSON.", "curves": "Its learning curves, as JSON."}');

create view check_results as
select run_id, stage, shard, check_name, severity, day, passed, observed, detail, checked_at,
    exists (select from day_holds h where (h.day, h.check_name, h.run_id) = (c.day, c.check_name, c.run_id)) as is_holding
from check_log c;
call describe_view('check_results', 'One row per check that passed on a batch, and one per day on which a check failed.', '{
    "stage": "`input` or `output`.", "shard": "The shard, for output checks.", "check_name": "The check.",
    "severity": "`critical` holds the day back; `warning` does not.", "day": "The day that failed; null for the batch as a whole.",
    "passed": "Whether it passed.", "observed": "The value that failed.", "detail": "What was found, in words.",
    "checked_at": "When it ran.", "is_holding": "The day is still held back by this result."}');

create view batches as
select batch_id, kind, origin, loaded_by, loaded_at, counts::text as counts from batch_log;
call describe_view('batches', 'One row per file loaded, and per pull that brought something.', '{
    "batch_id": "Its number.", "kind": "`readings`, `meters` or `snapshots`.", "origin": "The file or the table.",
    "loaded_by": "Who loaded it.", "loaded_at": "When.", "counts": "What it brought, as JSON."}');

create view rejected_rows as
select batch_id, origin, line, outcome, meter_id, cause, content, loaded_at from reject_log join batch_log using (batch_id);
call describe_view('rejected_rows', 'One row per input row that was not stored.', '{
    "origin": "The file or the table.", "line": "The line or row in it, from 1.",
    "outcome": "`rejected` if it could not be read; `conflict` if a later row gave its key another value.",
    "cause": "What is wrong with it.", "content": "The row as it came.", "loaded_at": "When it was read."}');
