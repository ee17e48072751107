"""The t statistics of Table 1 in Kobren, Monath and McCallum (2019), for comparison only."""

# By experiment and canopy: DETAILED then CONCISE, each against assign, assign-m and pack.
# Positive: FM needs fewer rounds. * p < 0.05, ** p < 0.01.
TABLE_1 = {
    "keyword": {
        "allen_d": "-2.07* 4.03** 3.41** 1.88 2.20* 0.75",
        "blum_a": "-1.18 1.59 1.27 -0.85 0.20 0.61",
        "jones_s": "1.37 7.74** 6.67** 1.11 0.65 4.04**",
        "lee_l": "-1.53 1.02 4.04** -0.22 -0.28 0.95",
        "moore_a": "0.90 3.25** 3.66** -0.30 -0.71 -0.49",
        "robinson_h": "-0.99 -3.60** -0.81 -0.76 -0.61 0.27",
        "young_s": "-0.71 1.09 4.87** 0.76 0.45 2.17*",
    },
    "title": {
        "allen_d": "4.82** 2.67* -1.96 5.86** 2.01 1.98",
        "blum_a": "0.11 -0.66 -0.98 0.98 1.03 5.70**",
        "jones_s": "1.49 1.99 0.85 1.00 1.02 3.03**",
        "lee_l": "0.64 1.06 -1.03 -1.44 0.47 -0.58",
        "moore_a": "1.30 1.97 -0.90 1.94 1.09 1.05",
        "young_s": "-1.87 0.76 -1.88 0.93 0.91 0.97",
    },
}
TABLE_1_CELLS = [
    cell for table in TABLE_1.values() for row in table.values() for cell in row.split()
]
FM_WIN_COUNT = sum(not cell.startswith("-") for cell in TABLE_1_CELLS)
