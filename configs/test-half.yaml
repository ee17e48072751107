# Only the canopies on which nothing was tuned.
canopies: {half: test}
