"""The judges. Each is a pure function of the record, and yields a Violation for each thing that it finds wrong."""
