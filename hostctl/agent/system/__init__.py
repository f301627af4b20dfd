"""The edges to the operating system: systemd, processes, sockets, containers and files."""
