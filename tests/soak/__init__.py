"""`make soak`: three lab hosts under steady clients, through changes and faults. See docs/internals/testing.md."""
