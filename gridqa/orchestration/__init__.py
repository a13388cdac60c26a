"""The only part of gridqa that knows Airflow: what the DAGs and the plugin are made of, and a local Airflow."""
