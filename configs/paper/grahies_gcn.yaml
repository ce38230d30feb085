# GRAHIES-GCN as the paper gives it (section IV-B and table II), except that each level's coarsening terms are divided
# by its node count. loss.reduction=sum is equation 12 as printed.
data: {name: cora}
model:
  name: grahies
  module: gcn
  depth: 1
  head: gcn
  hidden: 16
  dropout: 0.5
  levels: 2
  ratio: 0.01
  top_k: 2
  assignment: dot
  cluster_features: free
  level_importance: false
loss: {frobenius: 1.0, entropy: 1.0, balance: 0.0, reduction: mean}
optimizer: {lr: 0.01, weight_decay: 5.0e-4}
early_stopping: {monitor: val_loss, patience: 10}
trainer: {max_epochs: 200}

datasets:
  citeseer:
    model: {levels: 3, ratio: 0.15, top_k: 1}
  pubmed:
    model: {levels: 3, ratio: 0.08, top_k: 1}
