table_name: gridqa_freshness
schema: gridqa
sql: |
  select newest_day, run_state, days_held from gridqa.freshness
columns:
- {column_name: newest_day, type: DATE, is_dttm: true}
- {column_name: run_state, type: TEXT}
- {column_name: days_held, type: BIGINT}
metrics: []
database_uuid: 8bc0082b-7481-5152-840c-c0e474363665
uuid: f4547f7f-c58c-5b88-8a2e-15850da29740
version: 1.0.0
