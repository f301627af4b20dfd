"""Code that an engine loads into its own process. This folder goes on its PYTHONPATH, so a module here stands alone."""
