slice_name: Worst events
viz_type: table
params:
  viz_type: table
  adhoc_filters: []
  query_mode: raw
  all_columns: [meter_id, channel, reason, start_ts, impact_kwh]
  order_by_cols: ['["impact_kwh", false]']
  row_limit: 100
  show_cell_bars: false
  allow_render_html: false
  table_timestamp_format: '%Y-%m-%d %H:%M'
  column_config:
    impact_kwh: {d3NumberFormat: ',.1f'}
dataset_uuid: 48572bbb-fadc-5750-93ac-ab32a0c72bed
uuid: 43518a52-630a-5e56-8257-98dd01663a65
version: 1.0.0
