table_name: gridqa_voltage
schema: gridqa
sql: |
  select feeder_id, day, input, mae_volt, intervals from gridqa.voltage_errors
  where day > (select newest_day - 30 from gridqa.freshness)
columns:
- {column_name: feeder_id, type: TEXT}
- {column_name: day, type: DATE, is_dttm: true}
- {column_name: input, type: TEXT}
- {column_name: mae_volt, type: DOUBLE PRECISION}
- {column_name: intervals, type: INTEGER}
metrics:
- {metric_name: error_volt, expression: sum(mae_volt * intervals) / sum(intervals)}
database_uuid: 8bc0082b-7481-5152-840c-c0e474363665
uuid: e4595aa3-c89c-5e49-848a-e9ffafa9da3f
version: 1.0.0
