"""All that runs on a host. It needs Python 3.10, and only the standard library and pynvml."""
