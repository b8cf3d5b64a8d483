"""The compiled Markov chain, and what warm-up learns for it.

People's parameters `u` and the group's `w` move on unbounded scales (`state`). In an iteration (`chain`) the group
moves with the people fixed (`centred_moves`), then every person with the group fixed. That is slow where the data say
little about each person, so one more move may follow, in which both change: by a normal approximation of each person's
likelihood (`approximate_moves`), or by summing over points on a curve through each person (`curve_moves`). Warm-up
finds which moves pay (`tuning`). The exact likelihood decides every move, so poor tuning only costs time.
"""
