create view register_reads as
select m.meter_id, r.channel, r.read_ts, r.total_kwh, r.serial, r.source_estimated,
    case when r.is_current then f.flag end as flag, r.is_current, r.batch_id
from meter_list m
cross join lateral (
    select *, batch_id = max(batch_id) over (partition by channel, read_ts) as is_current
    from register_log where meter_key = m.meter_key
) r
left join register_flags f on (f.meter_key, f.channel, f.read_ts) = (r.meter_key, r.channel, r.read_ts);

call describe_view('register_reads', 'Every version of every read of a cumulative energy register.', '{
    "channel": "`p_kw` for the import register, `export_kw` for the export register.",
    "read_ts": "When the register was read.",
    "total_kwh": "The read, times any multiplier.",
    "serial": "The serial number of the device, if the source gives it.",
    "source_estimated": "Whether the source marked the read as its own estimate.",
    "flag": "`bad_read` (left out), `rollover`, or one of `reset`, `jump` and `swap`, before which the advance is unknown. Null for an ordinary read.",
    "is_current": "False once a later load has corrected the read."
}');
