table_name: gridqa_findings
schema: gridqa
sql: |
  select feeder_id, reason, hours from gridqa.daily_findings
  where day > (select newest_day - 30 from gridqa.freshness)
columns:
- {column_name: feeder_id, type: TEXT}
- {column_name: reason, type: TEXT}
- {column_name: hours, type: DOUBLE PRECISION}
metrics:
- {metric_name: total_hours, verbose_name: hours, expression: sum(hours)}
database_uuid: 8bc0082b-7481-5152-840c-c0e474363665
uuid: 913e9d89-55da-5013-a5af-e915515120a5
version: 1.0.0
