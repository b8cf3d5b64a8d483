"""Reusing the fits of an earlier run that nothing has changed for."""
