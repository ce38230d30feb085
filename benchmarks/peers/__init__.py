"""Our models as the best users of other libraries would write them. None of their arithmetic is ours.

An architecture is written once, in `architectures` and `grahies`, on a `Form`: `stock`, `expert` or `tuned`.
"""
