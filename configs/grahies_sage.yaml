# GRAHIES with GraphSAGE modules, in a form that learns a real hierarchy.
extends: grahies_gcn.yaml
data: {name: citeseer}
model: {module: sage, depth: 2, head: linear, level_dropout: 0.5}
