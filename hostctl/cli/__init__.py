"""One file a command: it parses and prints, and decides nothing."""
