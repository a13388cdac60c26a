slice_name: Readings that were not good, by day
viz_type: echarts_timeseries_bar
params:
  viz_type: echarts_timeseries_bar
  adhoc_filters: []
  x_axis: day
  metrics: [replaced_share, suspect_share, estimated_share, missing_share]
  groupby: []
  row_limit: 50000
  show_legend: true
  rich_tooltip: true
  x_axis_time_format: '%d %b'
  tooltipTimeFormat: '%Y-%m-%d %H:%M'
  time_grain_sqla: null
  stack: Stack
  y_axis_format: .1%
dataset_uuid: a6f3772c-32d9-5733-9d8b-b94d9cfc155f
uuid: 51130f95-0cf8-5ef9-9e31-bf58b4d7e6da
version: 1.0.0
