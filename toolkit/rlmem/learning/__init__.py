"""Reinforcement-learning models: declaring, fitting, simulating and comparing them."""
