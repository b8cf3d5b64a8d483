"""Running many independent tasks: in threads, in processes, or on a cluster."""
