"""A fleet as hostctl 0.1 (commit bef51b5) left it, for the tests that a newer hostctl takes it over.

`story` makes that fleet with the real release. `snapshot` stores it in tests/fixtures/format1, and puts it back.
"""
