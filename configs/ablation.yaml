# The effect of each deviation from the paper: `make ablation`.
simulation:
  trials: 2

variants:
  as printed: paper.yaml
  default:
  without unscored_broken_nodes: {deviations: {unscored_broken_nodes: false}}
  without grafts_after_split: {deviations: {grafts_after_split: false}}
  without titles_name_bylines: {deviations: {titles_name_bylines: false}}
  without title_rules: {deviations: {title_rules: false}}
  without keyword_term: {deviations: {keyword_term: false}}
  without user_picks_wrong_entities: {deviations: {user_picks_wrong_entities: false}}
  with raw_margins: {deviations: {raw_margins: true}}
  with name_rules: {deviations: {name_rules: true}}
  with titles_in_keyword_packaging: {deviations: {titles_in_keyword_packaging: true}}
