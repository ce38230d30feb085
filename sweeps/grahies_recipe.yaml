# How to train GRAHIES-GCN. With model.levels=1, the flat model gets the same search.
extends: configs/grahies_gcn.yaml
model: {dropout: 0.5, input_dropout: 0.7, level_dropout: 0.9, smoothing: 4}
loss: {modularity: 0.1, consistency: 1.0, consistency_temperature: 0.5}
optimizer: {weight_decay: 1.0e-3}
runs: 2
trainer: {max_epochs: 300}
sweep:
  trials: 24
  prune_after: 80
  final_runs: 4
  space:
    model.input_dropout: {low: 0.2, high: 0.9, step: 0.1}
    model.dropout: {low: 0.2, high: 0.7, step: 0.1}
    model.level_dropout: [0.3, 0.5, 0.7, 0.9, 0.95]
    model.smoothing: [2, 4, 8]
    loss.modularity: [0.0, 0.1, 0.3]
    loss.consistency: [0.0, 0.5, 1.0, 1.5]
    loss.consistency_temperature: [0.1, 0.3, 0.5]
    optimizer.weight_decay: {low: 3.0e-4, high: 3.0e-3, log: true}
