slice_name: Meters that need attention
viz_type: table
params:
  viz_type: table
  adhoc_filters: []
  query_mode: raw
  all_columns: [rank, meter_id, feeder_id, is_ongoing, main_reason, hours_affected]
  order_by_cols: ['["rank", true]']
  row_limit: 100
  show_cell_bars: false
  allow_render_html: false
  table_timestamp_format: '%Y-%m-%d %H:%M'
  column_config: {}
dataset_uuid: f17ea05a-95d4-5dda-9434-99a58c2e2cbf
uuid: fd9c61ef-3fb8-5d56-8bae-05cb294055c5
version: 1.0.0
