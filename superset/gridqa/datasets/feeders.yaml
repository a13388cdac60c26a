table_name: gridqa_feeders
schema: gridqa
sql: |
  select distinct feeder_id from gridqa.meters where feeder_id is not null
columns:
- {column_name: feeder_id, type: TEXT}
metrics: []
database_uuid: 8bc0082b-7481-5152-840c-c0e474363665
uuid: a868c629-cd56-5e3c-9f33-771014e1c06d
version: 1.0.0
