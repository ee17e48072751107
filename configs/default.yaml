# Every setting of a feedback experiment. A data set's own file in this directory overrides
# this one, then the file given with --config, then the command's options.

data: null            # a data set's name or a path; null is Rexa if fetched, else rexa-synthetic
synthetic_seed: 0     # the seed of the generator of rexa-synthetic

canopies:             # which ones are simulated; the others are used only for training
  names: null         # null is all that meet the size rule
  min_mentions: 2
  max_mentions: 2000
  half: both          # sorted by name, even ones are for development and odd ones for test
folds: 4              # a canopy's model and threshold come from the canopies of the other folds

simulation:
  trials: 25
  seed: 0
  cap: 400            # an episode that is still wrong after this many rounds counts cap + d
  experiments: [keyword, title]
  schemes: [detailed, concise]
  strategies: [fm, pack, assign, assign-m]

stream:               # papers arrive by year, and a fallible user gives feedback in between
  trials: 5
  seed: 0
  batches: 8
  looks: 0.15         # the share of profiles that the user opens after each batch but the last
  false_statements: 0.05        # of the corrections
  partial_descriptions: 0.2     # an initial for the first name, and half of each other field
  misspelt_descriptions: 0.1    # two letters of one field are transposed
  strategies: [entity, pairs, fm, fm+]

deviations:           # from the paper as printed, which is paper.yaml; see docs/paper.md
  unscored_broken_nodes: true
  grafts_after_split: true
  raw_margins: false
  titles_name_bylines: true
  title_rules: true
  keyword_term: true
  name_rules: false
  titles_in_keyword_packaging: false
  user_picks_wrong_entities: true

training:
  seed: 0
  development_parts: 3    # one canopy in three is held out to choose iteration and threshold
  feedback_rounds: 100    # the most rounds of a feedback episode that gives examples
  online:                 # the linkage function of online grafting (OG)
    max_mentions: 400     # larger canopies are sampled down for training and tuning
    namesakes: 0          # the share of training copies in which all mentions have one full name
    iterations: 3
    examples: 40000       # pairs sampled per iteration
    trees: 40
    leaves: 16
    learning_rate: 0.25
    min_examples_in_leaf: 100
    l2: 10
    feature_fraction: 0.5
    metric: pairwise
    thresholds: [-0.5, 0, 0.5]   # margins (log odds); 0 is a predicted precision of 0.5
    first_names_clash: [15]   # with name_rules: penalties to try; the first is kept unless another is clearly better
  batch:                  # the linkage function of resolve, the knowledge base and fm+
    max_mentions: 20000
    namesakes: 0.5
    iterations: 3
    examples: 120000
    trees: 150
    leaves: 16
    learning_rate: 0.12
    min_examples_in_leaf: 100
    l2: 10
    feature_fraction: 0.5
    metric: b3
    thresholds: [-1, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1, 1.25]
    first_names_clash: [15, 0]
