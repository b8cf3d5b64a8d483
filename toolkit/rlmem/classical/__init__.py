"""Classical tests, regression, signal detection, the two-lines test and mediation."""
