"""The studies that ship with rlmem, one folder each."""
