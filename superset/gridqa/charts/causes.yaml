slice_name: Hours affected, by cause
viz_type: echarts_timeseries_bar
params:
  viz_type: echarts_timeseries_bar
  adhoc_filters: []
  x_axis: reason
  metrics: [total_hours]
  groupby: []
  orientation: horizontal
  x_axis_sort: total_hours
  x_axis_sort_asc: true
  show_legend: false
  row_limit: 50
dataset_uuid: 913e9d89-55da-5013-a5af-e915515120a5
uuid: dda544a4-27f9-5e80-ac0b-fd97a489f34d
version: 1.0.0
