"""Reading tables, checked joins and pinned downloads."""
