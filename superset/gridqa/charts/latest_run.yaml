slice_name: Latest run
viz_type: table
params:
  viz_type: table
  adhoc_filters: []
  query_mode: raw
  all_columns: [newest_day, run_state, days_held]
  order_by_cols: ['["newest_day", false]']
  row_limit: 100
  show_cell_bars: false
  allow_render_html: false
  table_timestamp_format: '%Y-%m-%d'
  column_config: {}
dataset_uuid: f4547f7f-c58c-5b88-8a2e-15850da29740
uuid: e027cd3d-2ad2-5f31-9edb-aab1611d8c96
version: 1.0.0
