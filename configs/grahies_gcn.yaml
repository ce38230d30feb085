# GRAHIES with GCN modules, in a form that learns a real hierarchy. docs/grahies.md says how it differs from the paper's.
data: {name: cora}
model:
  name: grahies
  module: gcn
  depth: 1
  head: gcn
  hidden: 64
  dropout: 0.5
  levels: 2
  ratio: 0.01
  top_k: 2
  assignment: cosine
  temperature: 0.15
  smoothing: 4
  cluster_features: pooled
  level_importance: true
loss: {frobenius: 1.0, entropy: 0.1, balance: 0.3}
optimizer: {lr: 0.01, weight_decay: 5.0e-4}
early_stopping: {monitor: val_accuracy, patience: 100}
trainer: {max_epochs: 500}

datasets:
  pubmed:
    model: {ratio: 0.0016}
