"""What a host remembers between calls: records, generations, events, secrets, holds and the lock."""
