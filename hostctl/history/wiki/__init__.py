"""The record of events, and the Markdown made from it. Pure: ops/record reads and writes the files."""
