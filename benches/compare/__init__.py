"""Times Transom in both hosts beside DuckDB, DataFusion, Polars and ClickHouse, on loaded data."""
