# The model that ships with the package, and the models of the accuracy benchmarks.
training:
  batch:
    iterations: 3
    examples: 300000
    trees: 150
    leaves: 48
    learning_rate: 0.1
    min_examples_in_leaf: 400
    l2: 50
    first_names_clash: [15]   # many of pubmed's first names are wrong, which is not representative of users' files
