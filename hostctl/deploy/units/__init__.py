"""Rendering systemd units from templates."""
