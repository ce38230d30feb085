# Features alone, trained as gcn.yaml is. A graph model that does no better gains nothing from the graph.
extends: gcn.yaml
model: {name: mlp}
