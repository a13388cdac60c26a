table_name: gridqa_quality
schema: gridqa
sql: |
  select day, expected, suspect, replaced, estimated, missing from gridqa.fleet_daily
  where day > (select newest_day - 30 from gridqa.freshness)
columns:
- {column_name: day, type: DATE, is_dttm: true}
- {column_name: expected, type: BIGINT}
- {column_name: suspect, type: BIGINT}
- {column_name: replaced, type: BIGINT}
- {column_name: estimated, type: BIGINT}
- {column_name: missing, type: BIGINT}
metrics:
- {metric_name: good, expression: '1 - sum(suspect + replaced + estimated + missing)::float8 / nullif(sum(expected), 0)'}
- {metric_name: replaced_share, verbose_name: replaced, expression: 'sum(replaced)::float8 / nullif(sum(expected), 0)'}
- {metric_name: suspect_share, verbose_name: suspect, expression: 'sum(suspect)::float8 / nullif(sum(expected), 0)'}
- {metric_name: estimated_share, verbose_name: estimated, expression: 'sum(estimated)::float8 / nullif(sum(expected), 0)'}
- {metric_name: missing_share, verbose_name: missing, expression: 'sum(missing)::float8 / nullif(sum(expected), 0)'}
database_uuid: 8bc0082b-7481-5152-840c-c0e474363665
uuid: a6f3772c-32d9-5733-9d8b-b94d9cfc155f
version: 1.0.0
