# The size rule keeps the canopies within the range of the paper's: mcguire_j to jones_s.
data: arnetminer
canopies:
  min_mentions: 19
  max_mentions: 471
