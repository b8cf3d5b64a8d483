"""The sentences of a Results section, with one small function for each kind of result."""
