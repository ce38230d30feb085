# GRAHIES with GCN modules and consistency training. docs/grahies.md gives the reasons.
extends: grahies_sage.yaml
data: {name: cora, normalize: auto}
model: {module: gcn, depth: 1, head: gcn, input_dropout: 0.7, level_dropout: 0.9}
loss:
  frobenius: 0.0
  modularity: 0.1
  consistency: 1.0
  consistency_confidence: 0.6
  consistency_temperature: 0.5
  node_dropout: 0.0
optimizer: {weight_decay: 1.0e-3}
