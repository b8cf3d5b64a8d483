"""What spans learning and memory: the steps from a learning fit to a mixed model, and checks that repeat them."""
