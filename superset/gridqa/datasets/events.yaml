table_name: gridqa_events
schema: gridqa
sql: |
  select meter_id, feeder_id, channel, reason, start_ts::timestamp, impact_kwh from gridqa.meter_events
  where day > (select newest_day - 30 from gridqa.freshness)
columns:
- {column_name: meter_id, type: TEXT}
- {column_name: feeder_id, type: TEXT}
- {column_name: channel, type: TEXT}
- {column_name: reason, type: TEXT}
- {column_name: start_ts, type: TIMESTAMP WITHOUT TIME ZONE, is_dttm: true}
- {column_name: impact_kwh, type: DOUBLE PRECISION}
metrics: []
database_uuid: 8bc0082b-7481-5152-840c-c0e474363665
uuid: 48572bbb-fadc-5750-93ac-ab32a0c72bed
version: 1.0.0
