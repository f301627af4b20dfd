"""The fallback engine, which runs any program with its arguments as they are."""
