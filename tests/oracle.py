"""A plain-Python reference implementation of sections 2 to 4 and 6.3 of the paper.

The tests compare the compiled engine with it. It follows the paper's prose: every node stores its
attribute map, swaps move subtrees, and each score is a call to LightGBM. It implements the config's
deviations, and comments mark our other decisions.
"""

import math
from collections import Counter, defaultdict

import lightgbm
import numpy as np

from kbfeedback.experiments.grafting.attributes import (
    BYLINE,
    CONTENT_KIND_COUNT,
    FIRST_NAME,
    KEYWORD,
    MENTION,
    MIDDLE_INITIAL,
    PAPER,
    SUFFIX,
    TITLE,
    YEAR,
)

# Restated rather than imported, so that the tests detect a change in the engine.
FIXED_POINT_SCALE = 1 << 20
SHARED_TITLE_BONUS = 100.0
KEYWORD_TERM_WEIGHT = 30.0
FIRST_NAME_CONFLICT_PENALTY = 15.0


def divide_or_zero(numerator, denominator):
    return numerator / denominator if denominator > 0 else 0.0


def sum_scaled_weights(weights, scales, subset=None):
    """Return the sum of weight * scale over `weights`, or over its attributes in `subset`."""
    return sum(
        weight * scales[attribute]
        for attribute, weight in weights.items()
        if subset is None or attribute in subset
    )


def compute_coverage(weights_a, weights_b, scales):
    """Return the scaled fraction of a side that is on shared attributes; the larger of the two."""
    return max(
        divide_or_zero(sum_scaled_weights(side, scales, other), sum_scaled_weights(side, scales))
        for side, other in ((weights_a, weights_b), (weights_b, weights_a))
    )


def multiply_weights(weights_a, weights_b):
    """Return the elementwise product of two dictionaries of weights."""
    return {
        attribute: weight * weights_b.get(attribute, 0) for attribute, weight in weights_a.items()
    }


class AttributeMap:
    """Attribute weights, and in `payload_weights` the part of each that payloads contributed."""

    def __init__(self, entries=()):
        self.weights = Counter()
        self.payload_weights = Counter()
        for attribute, weight, payload_weight in entries:
            self.weights[attribute] += weight
            self.payload_weights[attribute] += payload_weight

    def __add__(self, other):
        total = AttributeMap()
        for operand in (self, other):
            total.weights.update(operand.weights)
            total.payload_weights.update(operand.payload_weights)
        return total


class OracleLinkage:
    """The linkage function: call it with two `AttributeMap`s to get their score."""

    def __init__(self, booster_text, attribute_table, deviations):
        self.deviations = deviations
        self.booster = lightgbm.Booster(model_str=booster_text)
        self.kinds = attribute_table["kind"].tolist()
        self.idfs = attribute_table["idf"].tolist()
        self.squared_idfs = [idf**2 for idf in self.idfs]
        self.rarities = attribute_table["rarity"].tolist()

    def __call__(self, map_a, map_b):
        margin = self.compute_rule_adjustment(map_a, map_b)
        if margin > -math.inf:
            row = np.array([self.compute_features(map_a, map_b)], np.float32)
            margin += self.booster.predict(row, raw_score=True, num_threads=1)[0]
        return margin if self.deviations.raw_margins else 1 / (1 + math.exp(min(-margin, 700)))

    def group_exhibited_by_kind(self, attribute_map):
        """Return the positive weights of `attribute_map`, as `{kind: {attribute: weight}}`."""
        weights_by_kind = defaultdict(dict)
        for attribute, weight in attribute_map.weights.items():
            if weight > 0:
                weights_by_kind[self.kinds[attribute]][attribute] = weight
        return weights_by_kind

    def compute_mean_payload_weight(self, source_map, target_map):
        """Return the mean weight of the payloads of `source_map` on the keywords of `target_map`."""
        masses = {
            attribute: (weight - target_map.payload_weights[attribute]) * self.rarities[attribute]
            for attribute, weight in target_map.weights.items()
            if self.kinds[attribute] == KEYWORD
        }
        weighted_sum = sum(
            min(source_map.payload_weights[attribute], 1) * mass
            for attribute, mass in masses.items()
        )
        return divide_or_zero(weighted_sum, sum(masses.values()))

    def compute_rule_adjustment(self, map_a, map_b):
        """Return the value that the deviations add to the margin, or minus infinity for a veto."""
        exhibited_a = self.group_exhibited_by_kind(map_a)
        exhibited_b = self.group_exhibited_by_kind(map_b)
        deviations = self.deviations

        def count_matching_pairs(kind):
            return sum(multiply_weights(exhibited_a[kind], exhibited_b[kind]).values())

        def has_conflict(kind):
            return bool(exhibited_a[kind] and exhibited_b[kind] and not count_matching_pairs(kind))

        if deviations.title_rules and any(
            self.kinds[attribute] == TITLE and weight * map_b.weights[attribute] < 0
            for attribute, weight in map_a.weights.items()
        ):
            return -math.inf
        shares_title = deviations.title_rules and count_matching_pairs(TITLE) > 0
        adjustment = SHARED_TITLE_BONUS if shares_title else 0.0
        if deviations.keyword_term:
            mean_a = self.compute_mean_payload_weight(map_a, map_b)
            mean_b = self.compute_mean_payload_weight(map_b, map_a)
            mean = max(mean_a, mean_b, 0.0) + min(mean_a, mean_b, 0.0)
            adjustment += KEYWORD_TERM_WEIGHT * (mean * mean * mean * mean if mean > 0 else mean)
        if deviations.name_rules:
            has_byline_conflict = count_matching_pairs(PAPER) > count_matching_pairs(BYLINE)
            if not shares_title and (has_conflict(SUFFIX) or has_byline_conflict):
                return -math.inf
            if has_conflict(FIRST_NAME):
                adjustment -= FIRST_NAME_CONFLICT_PENALTY
        return adjustment

    def compute_features(self, map_a, map_b):
        """Return the feature row of two maps, in the order of `FEATURE_DIRECTIONS`."""
        exhibited_a = self.group_exhibited_by_kind(map_a)
        exhibited_b = self.group_exhibited_by_kind(map_b)
        mention_weights = exhibited_a[MENTION], exhibited_b[MENTION]
        smaller_size, larger_size = sorted(max(sum(side.values()), 1) for side in mention_weights)
        larger_rarity = max(sum_scaled_weights(side, self.rarities) for side in mention_weights)
        larger_share = larger_rarity / FIXED_POINT_SCALE
        row = [smaller_size, larger_size, larger_share]
        row += self.compute_content_features(exhibited_a, exhibited_b, smaller_size, larger_share)
        for kind in (FIRST_NAME, MIDDLE_INITIAL):
            agreement = compute_coverage(exhibited_a[kind], exhibited_b[kind], self.idfs)
            row += [agreement, 1 - agreement if exhibited_a[kind] and exhibited_b[kind] else 0]
        row.append(self.compute_year_gap(exhibited_a[YEAR], exhibited_b[YEAR]))
        for kind in (KEYWORD, TITLE):
            row += self.compute_signed_features(exhibited_a[kind], exhibited_b[kind], map_a, map_b)
        return row

    def compute_content_features(self, exhibited_a, exhibited_b, smaller_size, larger_share):
        """Return the features of each content kind, followed by the combined ones."""
        features = []
        totals = Counter()
        for kind in range(CONTENT_KIND_COUNT):
            weights_a = exhibited_a[kind]
            weights_b = exhibited_b[kind]
            products = multiply_weights(weights_a, weights_b)
            dot = sum_scaled_weights(products, self.squared_idfs)
            rarity_dot = sum_scaled_weights(products, self.rarities)
            squared_norm_a = self.compute_squared_norm(weights_a)
            squared_norm_b = self.compute_squared_norm(weights_b)
            shared_rarity = rarity_dot / (smaller_size * FIXED_POINT_SCALE) if dot else 0
            features += [
                divide_or_zero(dot, math.sqrt(squared_norm_a * squared_norm_b)),
                compute_coverage(weights_a, weights_b, self.idfs),
                shared_rarity,
                divide_or_zero(shared_rarity, larger_share),
                min(sum(weights_a.values()), sum(weights_b.values())),
            ]
            for side, other in ((weights_a, weights_b), (weights_b, weights_a)):
                totals["mass"] += sum_scaled_weights(side, self.idfs)
                totals["shared_mass"] += sum_scaled_weights(side, self.idfs, other)
            if weights_a and weights_b:
                totals["dot"] += dot
                totals["rarity_dot"] += rarity_dot
                totals["squared_norm_a"] += squared_norm_a
                totals["squared_norm_b"] += squared_norm_b
        norm_product = math.sqrt(totals["squared_norm_a"] * totals["squared_norm_b"])
        shared_rarity = totals["rarity_dot"] / (smaller_size * FIXED_POINT_SCALE)
        return [
            *features,
            divide_or_zero(totals["dot"], norm_product),
            shared_rarity,
            divide_or_zero(shared_rarity, larger_share),
            divide_or_zero(totals["mass"] - totals["shared_mass"], totals["mass"]),
        ]

    def compute_squared_norm(self, weights):
        return sum((weight * self.idfs[attribute]) ** 2 for attribute, weight in weights.items())

    def compute_year_gap(self, years_a, years_b):
        """Return the difference between the mean years. The idf field of a year stores the year."""
        count_a = sum(years_a.values())
        count_b = sum(years_b.values())
        sum_a = sum_scaled_weights(years_a, self.idfs)
        sum_b = sum_scaled_weights(years_b, self.idfs)
        return divide_or_zero(abs(sum_a * count_b - sum_b * count_a), count_a * count_b)

    def compute_signed_features(self, weights_a, weights_b, map_a, map_b):
        """Return the signed features of one kind, whose exhibited weights are the first arguments."""
        rarities = self.rarities
        matched = min(
            sum_scaled_weights(weights_a, rarities, weights_b),
            sum_scaled_weights(weights_b, rarities, weights_a),
        )
        total_denied = 0
        weighted_denied = 0
        denied_shares = []
        for weights, other_map in ((weights_a, map_b), (weights_b, map_a)):
            denials = {
                attribute: -other_map.weights[attribute]
                for attribute in weights
                if other_map.weights[attribute] < 0
            }
            denied = sum_scaled_weights(weights, rarities, denials)
            total_denied += denied
            denied_shares.append(divide_or_zero(denied, sum_scaled_weights(weights, rarities)))
            weighted_denied += sum_scaled_weights(multiply_weights(denials, weights), rarities)
        return [
            matched / FIXED_POINT_SCALE,
            compute_coverage(weights_a, weights_b, rarities),
            total_denied / FIXED_POINT_SCALE,
            max(denied_shares),
            weighted_denied / FIXED_POINT_SCALE,
        ]


class Node:
    """A tree node. A leaf's `id` is its node index in the engine, and an inner node's is `None`."""

    def __init__(self, id=None, packaging=None, payload=None):
        self.id = id
        self.parent = None
        self.children = []
        self.packaging = packaging or AttributeMap()
        self.payload = payload or AttributeMap()
        self.map = self.packaging
        self.score = math.inf
        self.is_intact = True

    @property
    def sibling(self):
        return next(child for child in self.parent.children if child is not self)

    @property
    def sibling_score(self):
        return self.parent.score if self.parent else -math.inf

    def list_leaves(self):
        if not self.children:
            return [self]
        return [leaf for child in self.children for leaf in child.list_leaves()]

    def iter_path_to_root(self):
        """Yield this node and then its ancestors."""
        node = self
        while node:
            yield node
            node = node.parent


def find_entity_root(leaf):
    return [node for node in leaf.iter_path_to_root() if node.is_intact][-1]


def replace_node(old_node, new_node):
    new_node.parent = old_node.parent
    if old_node.parent:
        siblings = old_node.parent.children
        siblings[siblings.index(old_node)] = new_node


def attach_node(node, new_sibling):
    """Make the detached `node` the sibling of `new_sibling`, below a new parent."""
    parent = Node()
    replace_node(new_sibling, parent)
    parent.children = [new_sibling, node]
    new_sibling.parent = parent
    node.parent = parent


def detach_node(node):
    """Remove `node` and its parent from the tree."""
    replace_node(node.parent, node.sibling)
    node.parent = None


class Oracle:
    """The online grafting tree, with the paper's four strategies."""

    def __init__(self, linkage, threshold):
        self.linkage = linkage
        self.threshold = threshold
        self.deviations = linkage.deviations
        self.leaves = []

    def integrate_feedback(self, strategy, leaf_id, packaging_entries, payload_entries=()):
        """Add feedback by the named `strategy`. Entries are `(attribute, weight, payload_weight)` tuples."""
        packaging = AttributeMap(packaging_entries)
        payload = AttributeMap(payload_entries)
        if strategy == "pack":
            packaging += payload
            payload = AttributeMap()
        entities_before = [root.list_leaves() for root in set(map(find_entity_root, self.leaves))]
        leaf = Node(leaf_id, packaging, payload)
        if not self.leaves:
            self.leaves.append(leaf)
            return
        destination = self.find_nearest_leaf(leaf)
        if strategy != "assign-m":
            attach_node(leaf, destination)
            self.apply_swaps(leaf)
        if strategy in ("fm", "pack"):
            self.leaves.append(leaf)
            self.rescore_paths(leaf)
            self.attempt_grafts(leaf.parent)
        else:
            if strategy == "assign":
                destination = leaf.sibling
                detach_node(leaf)
            destination.packaging = destination.packaging + packaging + payload
            self.rescore_paths(destination)
            self.attempt_grafts(destination)

        if self.deviations.grafts_after_split:
            self.graft_fragments(entities_before)

    def graft_fragments(self, entities_before):
        """Attempt grafts from each fragment of a split entity, in the order of their first leaves.

        `entities_before` has the leaves of each entity before the feedback.
        """
        split_leaves = []
        for leaves in entities_before:
            if len(set(map(find_entity_root, leaves))) > 1:
                split_leaves += leaves
        first_leaf_by_root = {}
        for leaf in sorted(split_leaves, key=lambda leaf: leaf.id):
            first_leaf_by_root.setdefault(find_entity_root(leaf), leaf)
        for leaf in first_leaf_by_root.values():
            self.attempt_grafts(find_entity_root(leaf))

    def find_nearest_leaf(self, node):
        """Return the best-scoring leaf that is not below `node`, or `None`. The lowest id wins ties."""
        candidates = sorted(set(self.leaves) - set(node.list_leaves()), key=lambda leaf: leaf.id)
        return max(candidates, key=lambda leaf: self.linkage(node.map, leaf.map), default=None)

    def apply_swaps(self, leaf):
        """Swap `leaf` with its aunt, within its entity, while its sibling prefers the aunt."""
        while leaf.parent.parent and leaf.parent.parent.is_intact:
            sibling = leaf.sibling
            aunt = leaf.parent.sibling
            if self.linkage(sibling.map, leaf.map) >= self.linkage(sibling.map, aunt.map):
                return
            # The parent of `sibling` and `aunt` keeps the feedback that is assigned to it.
            detach_node(leaf)
            attach_node(leaf, aunt.parent)

    def attempt_grafts(self, node):
        """Attempt a graft from `node` and from each ancestor, while they score above the threshold."""
        while node and node.score > self.threshold:
            candidate = self.find_nearest_leaf(node)
            if not candidate:
                return
            node = self.attempt_graft(node, candidate)

    def attempt_graft(self, node, candidate):
        """Run the graft test of section 4, and return the node from which grafting continues."""
        while (score := self.linkage(node.map, candidate.map)) > self.threshold:
            if node.sibling_score >= score:
                node = node.parent
            elif candidate.sibling_score >= score:
                candidate = candidate.parent
            else:
                self.move_subtree(candidate, node)
                break
            # Our decision: if the two meet, continue from the one that contains the other.
            if node in candidate.iter_path_to_root():
                return node
            if candidate in node.iter_path_to_root():
                return candidate
        return node.parent

    def move_subtree(self, root, new_sibling):
        """Make `root` the sibling of `new_sibling`, and rescore the tree."""
        for ancestor in set(root.parent.iter_path_to_root()) - set(new_sibling.iter_path_to_root()):
            ancestor.packaging = AttributeMap()  # the deletion rule of `assign`
        old_sibling = root.sibling
        detach_node(root)
        attach_node(root, new_sibling)
        self.rescore_paths(root, old_sibling)

    def rescore_paths(self, *nodes):
        """Recompute the maps and scores of `nodes` and their ancestors, deepest first."""
        stale_nodes = {ancestor for node in nodes for ancestor in node.iter_path_to_root()}
        for node in sorted(stale_nodes, key=lambda node: -len(list(node.iter_path_to_root()))):
            node.map = sum((child.map + child.payload for child in node.children), node.packaging)
            if node.children:
                left, right = node.children
                is_broken = not (left.is_intact and right.is_intact)
                if is_broken and self.deviations.unscored_broken_nodes:
                    node.score = -math.inf
                else:
                    node.score = self.linkage(left.map, right.map)
                node.is_intact = not is_broken and node.score >= self.threshold

    def get_tree_shape(self):
        """Return the score of each node, keyed by the set of its leaf ids."""
        nodes = {node for leaf in self.leaves for node in leaf.iter_path_to_root()}
        return {frozenset(leaf.id for leaf in node.list_leaves()): node.score for node in nodes}


def build_oracle(rows, booster_text, linkage, deviations, insertion_order):
    """Return an oracle that contains the mentions of `rows`. `linkage` is the engine's."""
    oracle_linkage = OracleLinkage(booster_text, linkage.attribute_table, deviations)
    oracle = Oracle(oracle_linkage, linkage.threshold)
    for mention in insertion_order:
        attribute_ids = rows.ids[rows.row_indices == mention].tolist()
        oracle.integrate_feedback("fm", mention, [(attribute, 1, 0) for attribute in attribute_ids])
    return oracle


def get_engine_tree_shape(tree):
    """Return the equivalent of `Oracle.get_tree_shape` for the engine's `tree`."""
    leaves = frozenset(np.flatnonzero(tree.nodes["is_inserted"]).tolist())
    root = min(leaves)
    while tree.nodes["parent"][root] >= 0:
        root = tree.nodes["parent"][root]
    return {
        leaves.intersection(tree.list_subtree_nodes(node).tolist()): tree.nodes["score"][node]
        for node in tree.list_subtree_nodes(root)
    }
