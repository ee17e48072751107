# The feedback paper as printed: none of our deviations. See docs/paper.md.
deviations:
  unscored_broken_nodes: false
  grafts_after_split: false
  raw_margins: false
  titles_name_bylines: false
  title_rules: false
  keyword_term: false
  name_rules: false
  titles_in_keyword_packaging: false
  user_picks_wrong_entities: false
