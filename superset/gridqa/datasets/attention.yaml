table_name: gridqa_attention
schema: gridqa
sql: |
  select rank, meter_id, feeder_id, is_ongoing, main_reason, hours_affected from gridqa.meter_attention
columns:
- {column_name: rank, type: BIGINT}
- {column_name: meter_id, type: TEXT}
- {column_name: feeder_id, type: TEXT}
- {column_name: is_ongoing, type: BOOLEAN}
- {column_name: main_reason, type: TEXT}
- {column_name: hours_affected, type: DOUBLE PRECISION}
metrics:
- {metric_name: ongoing, expression: count(*) filter (where is_ongoing)}
- {metric_name: first_rank, expression: min(rank)}
database_uuid: 8bc0082b-7481-5152-840c-c0e474363665
uuid: f17ea05a-95d4-5dda-9434-99a58c2e2cbf
version: 1.0.0
