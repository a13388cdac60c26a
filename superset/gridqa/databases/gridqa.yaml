database_name: gridqa
sqlalchemy_uri: postgresql+psycopg2://bi_reader:XXXXXXXXXX@127.0.0.1:5433/gridqa
expose_in_sqllab: true
allow_dml: false
allow_file_upload: false
extra: {}
uuid: 8bc0082b-7481-5152-840c-c0e474363665
version: 1.0.0
