"""The words and made-up names from which synthetic papers are composed."""

TOPICS = {
    "Machine Learning": "classifier kernel boosting margin gradient ensemble regression reward policy "
    "bandit prior posterior clustering embedding perceptron sample feature label inference regret",
    "Databases": "query index transaction schema join view cache tuple warehouse recovery log "
    "partition replica cursor trigger workload buffer snapshot catalog lock",
    "Programming Languages": "compiler type closure monad continuation syntax semantics register "
    "garbage bytecode macro module parser thunk pointer interpreter contract effect loop heap",
    "Speech Processing": "phoneme acoustic speaker decoder lattice dialogue prosody vowel lexicon "
    "utterance spectrum noise pitch transcript microphone accent syllable voice grammar corpus",
    "Computer Networks": "router packet congestion latency protocol multicast bandwidth topology "
    "traffic switch wireless antenna queue gateway overlay channel handover flow link peer",
    "Computer Vision": "image stereo texture contour camera pixel shape motion shading segmentation "
    "depth edge silhouette scene tracking colour pose lens mosaic face",
    "Algorithms": "graph matching cut approximation bound tree heap string permutation lattice "
    "colouring polytope circuit hashing sorting flow matroid automaton path cover",
    "Robotics": "robot gripper odometry trajectory sensor actuator terrain gait manipulator map "
    "sonar torque obstacle vehicle swarm joint planner docking motion reward",
    "Molecular Biology": "protein gene enzyme receptor membrane genome ligand mutation peptide "
    "yeast ribosome pathway promoter tissue antibody kinase plasmid folding cell sequence",
    "Earth Science": "sediment glacier aquifer monsoon basin mantle aerosol ozone erosion tide "
    "rainfall fault plume estuary soil isotope cloud drought lava reef",
    "Physics": "plasma photon laser neutrino crystal vortex magnet quark spin lattice detector "
    "galaxy pulsar film soliton collider dipole beam spectrum fluid",
    "Human-Computer Interaction": "interface gesture menu display browsing annotation library "
    "collaboration classroom tutor pen workspace usability hypertext sketch attention game "
    "search privacy dialogue",
}
QUALITIES = """adaptive approximate asynchronous automatic bounded coarse compact concurrent continuous
coupled dense discrete distributed dynamic efficient elastic empirical exact fast formal global
hierarchical hybrid implicit incremental interactive iterative large lazy linear local minimal
mobile modular nonlinear online optimal parallel partial periodic practical random reactive
recursive reliable robust scalable secure selective simple sparse spatial stable static stochastic
structured temporal transient uniform weak""".split()
ACTIVITIES = """analysis assessment calibration comparison composition compression construction control
decomposition design detection diagnosis discovery estimation evaluation evolution extraction
formation generation growth identification integration management measurement modelling
monitoring optimisation prediction propagation recognition reconstruction reduction refinement
representation scheduling selection simulation synthesis transport verification""".split()
PREFIXES = """anti auto bi co counter cross hetero hyper inter intra macro mega meta micro mono multi
nano neo non omni para poly post pre proto pseudo quasi semi sub super trans ultra""".split()
TITLES = (
    "{quality} {activity} of {term} {terms}",
    "{term} {activity} with {quality} {terms}",
    "on the {activity} of {quality} {terms}",
    "{quality} {terms} for {term} {activity}",
    "{coined}: {quality} {term} {activity} from {terms}",
    "{terms} and {term} {activity} in {coined}",
    "the {coined} approach to {quality} {term} {activity}",
)
VENUES = ("Journal of {}", "Conference on {}", "Workshop on {}", "{} Letters")
GENERAL_VENUES = ("Technical Report", "Doctoral Thesis", "Annual Research Review", "Lecture Notes")
FIRST_NAMES = {
    "a": "Aaron Abigail Adam Adrian Aiden Alan Alice Amanda Amir Andrew Angela Anita Arthur Astrid",
    "d": "Daniel Daphne Darren David Dawn Deborah Dennis Derek Diana Dominic Donald Doris Douglas",
    "h": "Hannah Harold Harriet Hazel Heather Hector Helen Henry Hilary Howard Hugh",
    "j": "Jacob James Janet Jason Jeffrey Jennifer Joanna Joel Joseph Judith Julia",
    "l": "Lance Laura Lawrence Leah Leonard Leslie Lewis Lillian Linda Lloyd Lorna Louis Lucy Luke",
    "s": "Sally Samuel Sandra Sarah Scott Sean Sharon Sheila Simon Sophie Stanley Stephen Stuart Susan",
}
ONSETS = "b br c d dr f g gr h k l m n p pr r s st t tr v w z".split()
VOWELS = "a e i o u".split()
ENDINGS = "ck dale l lby ld m n nd nko r rd rton s sk th tt vic x".split()
