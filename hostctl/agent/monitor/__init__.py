"""The health check. A timer runs it for a moment at a time, so nothing of it stays in memory."""
