"""What a deploy does about a host's gateway."""
