slice_name: Meters with an ongoing fault
viz_type: big_number_total
params:
  viz_type: big_number_total
  adhoc_filters: []
  metric: ongoing
  y_axis_format: ',d'
  header_font_size: 0.6
dataset_uuid: f17ea05a-95d4-5dda-9434-99a58c2e2cbf
uuid: fe35e1fd-8ea5-544f-93c8-680153395cdd
version: 1.0.0
