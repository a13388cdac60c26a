slice_name: Good as they came
viz_type: big_number_total
params:
  viz_type: big_number_total
  adhoc_filters: []
  metric: good
  y_axis_format: .1%
  header_font_size: 0.6
dataset_uuid: a6f3772c-32d9-5733-9d8b-b94d9cfc155f
uuid: bc6c334c-61b2-5601-a5af-0dbbfe031c46
version: 1.0.0
