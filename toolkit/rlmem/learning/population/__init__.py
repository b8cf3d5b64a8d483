"""Mixed-effects learning models: parameters that are normal over people, with a formula for their means."""
