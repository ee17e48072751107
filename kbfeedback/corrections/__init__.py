"""The effect of corrections on the model's clusters, independent of storage.

    entities = assign_unpinned_mentions(replay_operations(operations), clusters)

`parse` validates a request, and `bind` resolves it to mentions. `plan` converts the correction to
operations, which record the clusters as the user saw them and the mentions that move. `apply` needs
only those operations, so a correction is undone by replaying the operations of the other active
corrections. `status` evaluates the state of each correction.
"""
