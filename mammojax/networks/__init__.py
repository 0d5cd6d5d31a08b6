"""Pure Linen networks. Each is called as `network(x, mask, train)` and returns logits.

`mask` marks the real rows of a padded batch; `train` turns on dropout and batch statistics.
"""
