"""The Parquet files that stages exchange."""
