"""Users' files and tables, turned into canonical readings and rejected rows."""
