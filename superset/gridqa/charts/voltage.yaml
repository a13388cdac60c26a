slice_name: Voltage error from raw and cleaned readings, V
viz_type: echarts_timeseries_line
params:
  viz_type: echarts_timeseries_line
  adhoc_filters: []
  x_axis: day
  metrics: [error_volt]
  groupby: [input]
  row_limit: 50000
  show_legend: true
  rich_tooltip: true
  x_axis_time_format: '%d %b'
  tooltipTimeFormat: '%Y-%m-%d %H:%M'
  time_grain_sqla: null
  truncate_metric: true
  y_axis_format: .2~f
dataset_uuid: e4595aa3-c89c-5e49-848a-e9ffafa9da3f
uuid: 6e804519-9f98-5c40-b6fa-440aab0c1cb7
version: 1.0.0
