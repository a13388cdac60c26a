table_name: gridqa_grid_scores
schema: gridqa
sql: |
  select grid_id, ts::timestamp, score, threshold from gridqa.grid_scores
  where day > (select newest_grid_day - 30 from gridqa.freshness)
columns:
- {column_name: grid_id, type: TEXT}
- {column_name: ts, type: TIMESTAMP WITHOUT TIME ZONE, is_dttm: true}
- {column_name: score, type: DOUBLE PRECISION}
- {column_name: threshold, type: DOUBLE PRECISION}
metrics:
- {metric_name: times_threshold, expression: 'max(score / nullif(threshold, 0))'}
database_uuid: 8bc0082b-7481-5152-840c-c0e474363665
uuid: 03d299ee-9e24-55ff-98a2-c5939791b2e0
version: 1.0.0
