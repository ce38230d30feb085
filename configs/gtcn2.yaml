# GTCN with a weight matrix and a ReLU at each hop (section 3.3 of the Graph Tree Networks paper).
extends: gtcn.yaml
model: {name: gtcn2}
