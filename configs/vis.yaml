# Most names of a whole bibliography have a paper or two, and nothing to correct.
data: vis
canopies: {min_mentions: 10}
