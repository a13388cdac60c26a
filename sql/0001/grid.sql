-- Grid snapshots, their scores, and the public views of both.

create table grid_list (
    grid_key integer generated always as identity primary key,
    grid_id text not null unique
);

create table grid_nodes (
    grid_key integer not null references grid_list,
    node_id text not null,
    node_type text not null,
    primary key (grid_key, node_id)
);

-- Where each node's feature stands in a snapshot's array. New pairs go at the end, so old arrays stay valid.
create table grid_signals (
    grid_key integer not null references grid_list,
    position integer not null,
    node_id text not null,
    feature text not null,
    primary key (grid_key, position)
);

-- Each load that changes a snapshot adds a whole new version of it. NaN is a value that has not arrived.
create table snapshot_versions (
    grid_key integer not null,
    ts timestamptz not null,
    batch_id integer not null,
    day date not null,
    readings double precision[] not null,
    primary key (grid_key, ts, batch_id)
);
create index on snapshot_versions (batch_id);

-- Snapshots to score. Loads only add rows, so they never wait for a run, and a run never removes a mark unseen.
create table grid_pending (
    grid_key integer not null,
    ts timestamptz not null,
    -- 0 where a run asked for the day to be recomputed.
    batch_id integer not null,
    day date not null,
    -- 0 for a snapshot that changed. For one whose window may reach back to a change: the seconds since that.
    since_change_s bigint not null,
    primary key (grid_key, ts, batch_id)
);

create table grid_score_rows (
    grid_key integer not null,
    ts timestamptz not null,
    day date not null,
    end_ts timestamptz not null,
    -- The snapshot before this one; null after a gap.
    previous_ts timestamptz,
    score double precision,
    threshold double precision not null,
    is_anomaly boolean,
    reason text,
    coverage double precision not null,
    unknown_values integer not null,
    model_id integer not null,
    run_id integer not null,
    primary key (grid_key, ts)
);
create index on grid_score_rows (grid_key, ts) where is_anomaly;
create index on grid_score_rows (day);

create table grid_blame_rows (
    grid_key integer not null,
    ts timestamptz not null,
    node_id text not null,
    feature text not null,
    share double precision not null,
    foreign key (grid_key, ts) references grid_score_rows on delete cascade
);
create index on grid_blame_rows (grid_key, ts);

create view grid_snapshots as
select g.grid_id, v.day, v.ts, s.node_id, n.node_type, s.feature, v.readings[s.position] as value, v.batch_id
from snapshot_versions v
join grid_list g on g.grid_key = v.grid_key
join grid_signals s on s.grid_key = v.grid_key
left join grid_nodes n on n.grid_key = s.grid_key and n.node_id = s.node_id
where v.readings[s.position] <> 'NaN' and not exists (
    select from snapshot_versions later
    where later.grid_key = v.grid_key and later.ts = v.ts and later.batch_id > v.batch_id
);
comment on view grid_snapshots is 'One row per grid, snapshot, node and feature: the newest value that arrived.';
comment on column grid_snapshots.node_type is 'The node''s newest type; null if none was given.';
comment on column grid_snapshots.value is 'As it arrived, in the source''s unit.';
comment on column grid_snapshots.batch_id is 'The last load that changed this snapshot; see `batches`.';

create view grid_scores as
select g.grid_id, s.day, s.ts, s.score, s.threshold, s.is_anomaly, s.reason, s.coverage, s.unknown_values,
    s.model_id, s.run_id
from grid_score_rows s join grid_list g using (grid_key);
comment on view grid_scores is 'One row per grid and snapshot, from the model that was active when it was scored.';
comment on column grid_scores.score is 'Higher is more anomalous; null if the snapshot could not be judged.';
comment on column grid_scores.threshold is 'The model''s threshold, fixed when it was trained.';
comment on column grid_scores.is_anomaly is 'Whether the score is above the threshold; null if there is no score.';
comment on column grid_scores.reason is
    'Why there is no score: `too_few_values`, or in the `paper` profile `incomplete_window`. Otherwise null.';
comment on column grid_scores.coverage is 'The share of the model''s inputs that the snapshot has.';
comment on column grid_scores.unknown_values is
    'How many of its values were not judged, because their node or feature is new to the model.';
comment on column grid_scores.model_id is 'The model that scored it; see `models`.';
comment on column grid_scores.run_id is 'The run that wrote the row; see `runs`.';

create view grid_attribution as
select g.grid_id, s.day, b.ts, b.node_id, b.feature, b.share
from grid_blame_rows b join grid_score_rows s using (grid_key, ts) join grid_list g using (grid_key);
comment on view grid_attribution is 'One row per anomalous snapshot, node and feature that has a part in the anomaly.';
comment on column grid_attribution.share is 'Its part in the anomaly. The shares of a snapshot add up to 1.';

create view grid_events as
with marked as (
    select *, (lag(ts) over (partition by grid_key order by ts) = previous_ts) is not true as starts_event
    from grid_score_rows where is_anomaly
), numbered as (
    select *, count(*) filter (where starts_event) over (partition by grid_key order by ts) as event from marked
), events as (
    select grid_key, min(day) as day, min(ts) as start_ts, max(ts) as last_ts, max(end_ts) as end_ts,
        count(*)::integer as snapshots, max(score) as peak_score,
        (array_agg(ts order by score desc, ts))[1] as peak_ts,
        (array_agg(threshold order by score desc, ts))[1] as threshold,
        (array_agg(model_id order by score desc, ts))[1] as model_id
    from numbered group by grid_key, event
)
select g.grid_id, e.day, e.start_ts, e.end_ts, e.snapshots, e.peak_ts, e.peak_score, e.threshold,
    cause.node_id, cause.feature, cause.node_total::double precision / e.snapshots as node_share, e.model_id
from events e
join grid_list g using (grid_key)
left join lateral (
    -- Exact sums, so that the order in which rows were written cannot show.
    select node_id, feature, sum(sum(share::numeric)) over (partition by node_id) as node_total
    from grid_blame_rows b where b.grid_key = e.grid_key and b.ts between e.start_ts and e.last_ts
    group by node_id, feature order by node_total desc, node_id, sum(share::numeric) desc, feature limit 1
) cause on true;
comment on view grid_events is 'One row per run of anomalous snapshots. A gap or a normal snapshot ends a run.';
comment on column grid_events.day is 'The local day on which it starts.';
comment on column grid_events.start_ts is 'Its first snapshot.';
comment on column grid_events.end_ts is 'One step after its last snapshot.';
comment on column grid_events.snapshots is 'How many snapshots it lasts.';
comment on column grid_events.peak_ts is 'The snapshot with the highest score.';
comment on column grid_events.peak_score is 'The highest score.';
comment on column grid_events.threshold is 'The threshold at the peak.';
comment on column grid_events.node_id is 'The node with the largest share over the event.';
comment on column grid_events.feature is 'The feature with the largest share at that node.';
comment on column grid_events.node_share is 'That node''s mean share over the event.';
comment on column grid_events.model_id is 'The model that scored the peak; see `models`.';

do $$
declare
    shared record;
begin
    for shared in
        select attrelid::regclass as view_name, attname, meaning
        from pg_attribute join (values
            ('grid_id', 'The grid, as the source names it.'),
            ('day', 'The local day.'),
            ('ts', 'The time of the snapshot.'),
            ('node_id', 'The node, as the source names it.'),
            ('feature', 'The name of the input column.')
        ) meanings (name, meaning) on name = attname
        where attrelid = any ('{grid_snapshots, grid_scores, grid_attribution, grid_events}'::regclass[])
            and col_description(attrelid, attnum) is null
    loop
        execute format('comment on column %s.%I is %L', shared.view_name, shared.attname, shared.meaning);
    end loop;
end $$;
