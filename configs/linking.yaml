# The settings of `kbfeedback link`, described in kbfeedback/entity_linking/settings.py and
# kbfeedback/entity_linking/hierarchical/forest.py.
# Each method has its own weights, tuned on the sets city, states and java, with
# scripts/tune_linking.py and further trials. docs/benchmarks.md says what was known of the test sets.
joint:
  name: 0.03
  mentions: 0.025
  foreign_name: 0.038
  unlinked_name: 2.0
  page: 80.0
  page_name: 250.0
  shrinkage: 3.5
  shift: 0.3
  half_size: 600.0
  page_size: 17.0
  silence: 1.0
  root: 0.088
  sub_entity: 0.053
  temperature: 0.004
  caution: 9.0
  sweeps: 24
  steps: 3
linking:
  name: 0.028
  mentions: 0.034
  foreign_name: 0.023
  unlinked_name: 4.0
  page: 65.0
  page_name: 120.0
  shrinkage: 12.0
  shift: 0.15
  half_size: 410.0
  page_size: 3.5
  silence: 0.3
  root: 0.3
  sub_entity: 0.25
  temperature: 0.006
  caution: 27.0
  sweeps: 24
  steps: 3
streaming:
  name: 0.006
  mentions: 0.027
  foreign_name: 0.052
  unlinked_name: 2.5
  page: 73.0
  page_name: 120.0
  shrinkage: 1.6
  shift: 0.17
  half_size: 630.0
  page_size: 6.7
  silence: 0.3
  root: 0.27
  sub_entity: 0.095
  temperature: 0.0054
  caution: 11.0
  sweeps: 24
  steps: 3
dirichlet:
  concentration: 0.0073
  page_prior: 640.0
  smoothing: 22000.0
  page: 2200.0
  context_words: 16.0
  name_power: 1.1
  habit: 0.013
  sweeps: 10
