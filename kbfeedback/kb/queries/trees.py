"""An entity's merge tree for display, with each correction beside the mentions that it is about."""

from kbfeedback.kb.schemas.profiles import TreeNode
from kbfeedback.kb.snapshot import Snapshot


def build_entity_tree(snapshot: Snapshot, entity_id: int) -> TreeNode:
    """Return the root of the tree of `entity_id`, which must have active mentions."""
    member_ids = snapshot.assignment_index.get_members(entity_id)
    scorer = snapshot.get_scorer(member_ids)
    unattached = [
        (
            snapshot.get_status(correction),
            set(member_ids).intersection(correction.subjects[0].mention_ids or member_ids),
        )
        for correction in snapshot.get_entity_corrections([entity_id])
    ]

    def attach_corrections(node: TreeNode, ids: set[str]) -> tuple[TreeNode, set[str]]:
        """Put beside `node`, the subtree of `ids`, the corrections whose packaging it first covers."""
        for status, packaging_ids in list(unattached):
            if packaging_ids <= ids:
                unattached.remove((status, packaging_ids))
                node = TreeNode(
                    children=[node, TreeNode(feedback=status)], mention_count=node.mention_count
                )
        return node, ids

    subtrees = [
        attach_corrections(TreeNode(scorer.mentions_by_id[id], mention_count=1), {id})
        for id in member_ids
    ]
    for left, right, _ in scorer.build_tree([[id] for id in member_ids]):
        (larger, ids), (smaller, smaller_ids) = sorted(
            (subtrees[left], subtrees[right]), key=lambda subtree: -subtree[0].mention_count
        )
        ids |= smaller_ids
        parent = TreeNode(
            children=[larger, smaller], mention_count=larger.mention_count + smaller.mention_count
        )
        subtrees.append(attach_corrections(parent, ids))
    root, _ = subtrees[-1]
    return root
