"""The strategies for integrating feedback (section 6.3), and the registry of custom ones."""

from collections.abc import Callable
from importlib.metadata import entry_points

from kbfeedback.errors import InputError, make_unknown_value_error
from kbfeedback.experiments.grafting.attribute_maps import sum_attribute_maps
from kbfeedback.experiments.grafting.tree import Tree
from kbfeedback.experiments.simulated_user import Feedback

FeedbackHandler = Callable[[Feedback], None]
Strategy = Callable[[Tree], FeedbackHandler]
"""Takes the tree of a new episode, and returns the handler for each round's feedback."""


def create_fm_handler(tree: Tree) -> FeedbackHandler:
    """Return a handler that inserts a feedback mention: a leaf with packaging and payload."""
    return lambda feedback: tree.insert(feedback.packaging, feedback.payload)


def create_pack_handler(tree: Tree) -> FeedbackHandler:
    """Return a handler that inserts a leaf whose packaging includes the payload."""
    return lambda feedback: tree.insert(sum_attribute_maps(feedback.packaging, feedback.payload))


def create_assign_handler(tree: Tree) -> FeedbackHandler:
    """Return a handler that assigns feedback to a node, until that node loses a leaf."""
    return lambda feedback: tree.assign(feedback.packaging, feedback.payload)


def create_assign_m_handler(tree: Tree) -> FeedbackHandler:
    """Return a handler that assigns feedback to a mention, permanently."""
    return lambda feedback: tree.assign(feedback.packaging, feedback.payload, to_leaf=True)


PAPER_STRATEGIES_BY_NAME: dict[str, Strategy] = {
    "fm": create_fm_handler,
    "pack": create_pack_handler,
    "assign": create_assign_handler,
    "assign-m": create_assign_m_handler,
}
KB_STRATEGY_NAMES = ("fm+", "pairs")
"""Defined in `kb_strategies.py`. They use the knowledge base's model and initial clusters."""
BUILT_IN_STRATEGY_NAMES = (*PAPER_STRATEGIES_BY_NAME, *KB_STRATEGY_NAMES)
ENTRY_POINT_GROUP = "kbfeedback.strategies"

_registered_strategies: dict[str, Strategy] = {}


def register_strategy(name: str, strategy: Strategy) -> None:
    """Make `strategy` available to `simulate` and `sweep` as `name`.

    It replaces an earlier registration. Raise `InputError` if `name` is blank or built in.
    """
    if not name.strip():
        raise InputError(f"a strategy name must not be blank; got {name!r}")
    if name in BUILT_IN_STRATEGY_NAMES:
        raise InputError(f"{name!r} is the name of a built-in strategy; choose another name")
    _registered_strategies[name] = strategy


def find_strategy(name: str) -> Strategy:
    """Look up `name` in the paper's strategies, the registered ones, and then the entry points.

    Raise `InputError` if it is unknown or its entry point cannot be loaded.
    """
    strategy = PAPER_STRATEGIES_BY_NAME.get(name) or _registered_strategies.get(name)
    if strategy:
        return strategy
    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if name not in plugins.names:
        valid_names = [*BUILT_IN_STRATEGY_NAMES, *_registered_strategies, *sorted(plugins.names)]
        raise make_unknown_value_error("strategy", name, valid_names)
    try:
        plugin_strategy: Strategy = plugins[name].load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot load the strategy {name!r} ({error})") from None
    return plugin_strategy
