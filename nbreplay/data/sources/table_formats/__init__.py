"""Delta and Iceberg tables, whose own records say which files and rows they hold."""
