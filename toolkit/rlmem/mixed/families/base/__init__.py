"""What a family must provide, and the parts that families share."""
