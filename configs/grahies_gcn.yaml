# GRAHIES with GCN modules and consistency training. docs/grahies.md gives the reasons.
extends: grahies_sage.yaml
data: {name: cora, normalize: auto}
model: {module: gcn, depth: 1, head: gcn, dropout: 0.4, input_dropout: auto, level_dropout: auto, smoothing: auto}
loss:
  frobenius: 0.0
  modularity: 0.05
  consistency: auto
  consistency_confidence: 0.6
  consistency_temperature: 0.1
  node_dropout: 0.0
optimizer: {weight_decay: auto}

datasets:
  # Its communities are of one size, and hard to tell apart inside a class.
  synthetic:
    model: {temperature: 0.07, smoothing: 4}
    loss: {modularity: 1.0, balance: 3.0}
    early_stopping: {monitor: val_loss}
