# Every canopy that has two mentions.
data: pubmed
