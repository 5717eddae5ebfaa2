"""DuckDB, and the SQL in queries/."""
