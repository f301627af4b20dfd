"""Disposable hosts with real systemd and sshd, and simulated GPUs. See docs/internals/testing.md."""
