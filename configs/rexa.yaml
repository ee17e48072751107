# The paper's experiment on the official archive. Its other names are used for training.
data: rexa
canopies:
  names: [allen_d, blum_a, jones_s, lee_l, mcguire_j, moore_a, robinson_h, young_s]
