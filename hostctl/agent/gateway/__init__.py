"""The gateway's own process: unprivileged, and the only part of the agent that uses libraries."""
