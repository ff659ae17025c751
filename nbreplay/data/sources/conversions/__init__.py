"""Other libraries' tables as polars frames."""
