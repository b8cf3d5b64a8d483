"""From panels, which are plain data, to matplotlib figures and their files."""
