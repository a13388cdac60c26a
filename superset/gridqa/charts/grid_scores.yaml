slice_name: Grid scores, as multiples of the threshold
viz_type: echarts_timeseries_line
params:
  viz_type: echarts_timeseries_line
  adhoc_filters: []
  x_axis: ts
  metrics: [times_threshold]
  groupby: [grid_id]
  row_limit: 50000
  show_legend: true
  rich_tooltip: true
  x_axis_time_format: '%d %b'
  tooltipTimeFormat: '%Y-%m-%d %H:%M'
  time_grain_sqla: null
  truncate_metric: true
  limit: 10
  y_axis_format: .2~f
dataset_uuid: 03d299ee-9e24-55ff-98a2-c5939791b2e0
uuid: 90c1d054-acd6-50cc-a45a-c62157c0da17
version: 1.0.0
