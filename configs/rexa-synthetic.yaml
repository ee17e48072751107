# The paper's experiment on synthetic data that resembles Rexa.
data: rexa-synthetic
