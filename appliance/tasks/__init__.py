"""Work that starts by itself: task files, their times and arrivals, the one runner, systemd's units, and pushes."""
