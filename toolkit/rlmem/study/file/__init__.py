"""What a study file may say, and reading one."""
