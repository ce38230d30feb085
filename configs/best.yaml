# Our most accurate model on each benchmark set: GTCN with consistency training, as sweeps/best.yaml tuned it.
# On any other graph, Amazon Photo included, it is the default.
extends: default.yaml
data: {name: cora}

datasets:
  cora:
    model: {depth: 13, input_dropout: 0.85, dropout: 0.6, bypass: 0.0, graph_weight: null}
    loss: {consistency: 1.0, consistency_confidence: 0.5, consistency_temperature: 0.6}
    early_stopping: {patience: 200}
    optimizer: {lr: 0.005, weight_decay: 8.9e-4}
  citeseer:
    model: {depth: 14, input_dropout: 0.6, dropout: 0.2, feature_gates: false, bypass: 0.0, graph_weight: null}
    loss: {consistency: 1.5, consistency_confidence: 0.7, consistency_temperature: 0.1, node_dropout: 0.25}
    early_stopping: {patience: 200}
    optimizer: {weight_decay: 2.9e-3}
  pubmed:
    data: {normalize: spread}
    model: {hidden: 16, depth: 7, input_dropout: 0.4, dropout: 0.0, normalization: row, bypass: 0.0, graph_weight: null}
    loss: {consistency: 1.0, consistency_confidence: 0.7, consistency_temperature: 0.2, consistency_distance: squared}
    early_stopping: {patience: 200}
    optimizer: {lr: 0.02, weight_decay: 5.3e-3}
  coauthor-cs:
    model: {hidden: 32, depth: 2, input_dropout: 0.5, dropout: 0.4, feature_gates: false, bypass: 0.3}
    loss: {consistency: 0.5, consistency_confidence: 0.45, consistency_temperature: 0.7}
    early_stopping: {patience: 200}
    optimizer: {weight_decay: 2.6e-4}
