slice_name: 'The chosen meter: active power, kW'
viz_type: echarts_timeseries_line
params:
  viz_type: echarts_timeseries_line
  adhoc_filters: []
  x_axis: ts
  metrics: [raw, cleaned]
  groupby: []
  row_limit: 50000
  show_legend: true
  rich_tooltip: true
  x_axis_time_format: '%d %b'
  tooltipTimeFormat: '%Y-%m-%d %H:%M'
  time_grain_sqla: null
  zoomable: true
  y_axis_format: .3~g
dataset_uuid: b4aefd3b-11a8-59b4-a679-f0ffe5d1945a
uuid: 02b99d45-ec50-55c6-9bb4-d2becdb6e7e7
version: 1.0.0
