# The size rule keeps the canopies no larger than the largest of the paper's, jones_s.
data: han-dblp
canopies:
  max_mentions: 471
