table_name: gridqa_power
schema: gridqa
sql: |
  select meter_id, ts::timestamp, raw_value, value from gridqa.readings_clean
  where day > (select newest_day - 30 from gridqa.freshness)
      and channel = 'p_kw'
columns:
- {column_name: meter_id, type: TEXT}
- {column_name: ts, type: TIMESTAMP WITHOUT TIME ZONE, is_dttm: true}
- {column_name: raw_value, type: DOUBLE PRECISION}
- {column_name: value, type: DOUBLE PRECISION}
metrics:
- {metric_name: raw, expression: max(raw_value)}
- {metric_name: cleaned, expression: max(value)}
database_uuid: 8bc0082b-7481-5152-840c-c0e474363665
uuid: b4aefd3b-11a8-59b4-a679-f0ffe5d1945a
version: 1.0.0
