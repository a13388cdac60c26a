-- The roles and databases of docker-compose.yaml. Postgres's image runs this once, on an empty volume.
\getenv airflow_password AIRFLOW_DB_PASSWORD
\getenv data_password DATA_DB_PASSWORD
create role airflow login password :'airflow_password';
create database airflow owner airflow;
revoke connect on database airflow from public;
create role gridqa login password :'data_password';
create database gridqa owner gridqa;
