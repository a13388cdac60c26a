-- Views that answer a dashboard's first questions. All of them read daily rows, never intervals.

create view fleet_daily as
select c.day, s.channel, count(*) as meters,
    -- Exact sums, so that the order in which shards were published cannot show.
    sum(c.raw_kwh::numeric)::float8 as raw_kwh, sum(c.clean_kwh::numeric)::float8 as clean_kwh,
    sum(c.valid + c.suspect + c.replaced + c.estimated + c.missing + c.verified + c.edited) as expected,
    sum(c.valid) as valid, sum(c.suspect) as suspect, sum(c.replaced) as replaced, sum(c.estimated) as estimated,
    sum(c.missing) as missing, sum(c.verified) as verified, sum(c.edited) as edited
from clean_days c join series s using (series_id)
group by c.day, s.channel;
call describe_view('fleet_daily', 'One row per day and channel, over all meters, on a known feeder or not.', '{
    "meters": "Meters that were due. One that changed its interval length that day counts twice.",
    "raw_kwh": "Energy in the raw readings; null for reactive power and voltage.",
    "clean_kwh": "Energy in the cleaned values; null for reactive power and voltage.",
    "expected": "Intervals that were due: the sum of the seven counts."}');

create view daily_findings as
select m.meter_id, m.feeder_id, s.channel, p.day, p.reason, p.start_ts, p.end_ts,
    date_part('epoch', p.end_ts - p.start_ts) / 3600 as hours, p.impact_kwh,
    p.reason in ('outage', 'voltage_out_of_band') as is_network
from event_pieces p join series s using (series_id) join meter_list m using (meter_key);
call describe_view('daily_findings', '`meter_events` cut at local midnight, so that they can be summed by day.', '{
    "reason": "The cause.", "start_ts": "The start of its first interval that day.", "end_ts": "The end of its last one.",
    "hours": "How long it lasts that day.", "impact_kwh": "Energy at stake that day, as in `meter_events`.",
    "is_network": "The readings are true, and the finding is about the network: an outage, or a voltage out of band."}');

create function meter_attention_between(
    first_day date, last_day date, only_feeder text default null, only_meter text default null
) returns table (
    rank bigint, meter_id text, feeder_id text, is_ongoing boolean, hours_affected double precision,
    impact_kwh double precision, main_reason text, last_finding_ts timestamptz
) language sql stable as $$
    with by_cause as (
        select meter_id, feeder_id, channel, reason, sum(hours) as hours, sum(impact_kwh::numeric) as impact_kwh,
            max(end_ts) as last_ts, sum(hours) filter (where day = last_day) as last_day_hours
        from gridqa.daily_findings where day between first_day and last_day and not is_network
            and (only_feeder is null or feeder_id = only_feeder) and (only_meter is null or meter_id = only_meter)
        group by meter_id, feeder_id, channel, reason
    ), by_channel as (
        select *, sum(hours::numeric) over same as channel_hours, sum(last_day_hours) over same >= 6 as is_ongoing
        from by_cause window same as (partition by meter_id, channel)
    ), by_meter as (
        select meter_id, feeder_id, bool_or(is_ongoing) is true as is_ongoing,
            round(max(channel_hours), 2)::float8 as hours, sum(impact_kwh)::float8 as impact_kwh,
            (array_agg(reason order by is_ongoing is true and last_day_hours > 0 desc nulls last, hours desc, reason))[1],
            max(last_ts)
        from by_channel group by meter_id, feeder_id
    )
    select row_number() over (order by is_ongoing desc, hours desc, impact_kwh desc, meter_id), * from by_meter
$$;
comment on function meter_attention_between is '`meter_attention` for those days, and if given, within one feeder or of one meter.';

create view meter_attention as
select ranked.* from (select max(day) as day from clean_days) newest,
    lateral meter_attention_between(newest.day - 29, newest.day) ranked;
call describe_view('meter_attention', 'One row per meter with a fault or a gap in the 30 days up to the newest published one. Findings about the network do not count.', '{
    "rank": "1 needs attention most: ongoing faults first, then by hours, then by energy.",
    "is_ongoing": "Six hours or more of the newest day are affected.",
    "hours_affected": "Hours of faults and gaps on its worst channel.",
    "impact_kwh": "Energy at stake in them, as in `meter_events`.",
    "main_reason": "The cause that took the most hours; for an ongoing fault, among those seen on the newest day.",
    "last_finding_ts": "When its latest fault or gap ended."}');

create view freshness as
select (select max(day) from clean_days) as newest_day, (select max(day) from grid_score_rows) as newest_grid_day,
    (select count(distinct day) from day_holds) as days_held, r.run_id, r.state as run_state, r.finished_at
from (values (true)) one
left join (select * from run_log where kind = 'run' order by run_id desc limit 1) r on true;
call describe_view('freshness', 'One row: how far the results reach, and how the latest run ended. For alerts, and for windows such as "the last 30 published days".', '{
    "newest_day": "The newest day with published readings.", "newest_grid_day": "The newest day with grid scores.",
    "days_held": "Days that a critical check holds back.", "run_id": "The latest run; see `runs`.",
    "run_state": "Its state.", "finished_at": "When it ended."}');
