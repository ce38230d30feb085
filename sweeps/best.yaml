# The study behind configs/best.yaml: GTCN with consistency training.
extends: configs/default.yaml
data: {name: cora}
runs: 2
model: {depth: 10, input_dropout: 0.8, bypass: 0.0, graph_weight: null, normalization: symmetric, feature_gates: false}
loss:
  consistency: 1.0
  consistency_confidence: 0.6
  consistency_temperature: 0.5
  consistency_distance: cross_entropy
optimizer: {weight_decay: 1.0e-3}
early_stopping: {patience: 200}
trainer: {max_epochs: 500}
sweep:
  trials: 40
  prune_after: 150
  final_runs: 4
  space:
    data.normalize: [auto, tfidf]
    model.depth: {low: 4, high: 16}
    model.input_dropout: {low: 0.5, high: 0.9, step: 0.05}
    model.dropout: {low: 0.0, high: 0.7, step: 0.1}
    model.normalization: [symmetric, row]
    model.feature_gates: [false, true]
    loss.consistency: {low: 0.5, high: 2.0, step: 0.25}
    loss.consistency_confidence: {low: 0.3, high: 0.8, step: 0.05}
    loss.consistency_temperature: {low: 0.1, high: 0.7, step: 0.1}
    loss.node_dropout: [0.0, 0.25, 0.5]
    optimizer.weight_decay: {low: 2.0e-4, high: 3.0e-3, log: true}

datasets:
  pubmed:
    runs: 1
    data: {normalize: spread}
    model: {hidden: 16, depth: 6, input_dropout: 0.6, dropout: 0.0, normalization: row, feature_gates: true}
    loss: {consistency_confidence: 0.65, consistency_temperature: 0.1, consistency_distance: squared}
    optimizer: {lr: 0.02, weight_decay: 2.0e-3}
    trainer: {max_epochs: 300}
    sweep:
      trials: 25
      prune_after: 100
      space:
        data.normalize: null
        model.normalization: null
        model.feature_gates: null
        model.depth: {low: 3, high: 10}
        model.input_dropout: {low: 0.2, high: 0.8, step: 0.05}
        loss.consistency_confidence: {low: 0.55, high: 0.85, step: 0.05}
        optimizer.weight_decay: {low: 5.0e-4, high: 1.0e-2, log: true}
  coauthor-cs: &dense
    runs: 3
    data: {normalize: tfidf}
    model: {hidden: 32, depth: 3, bypass: 0.2}
    optimizer: {weight_decay: 3.0e-4}
    trainer: {max_epochs: 250}
    sweep:
      trials: 14
      prune_after: 100
      finalists: 2
      final_runs: 3
      space:
        model.feature_gates: null
        loss.node_dropout: null
        model.depth: {low: 2, high: 6}
        model.bypass: {low: 0.0, high: 0.6, step: 0.1}
        optimizer.weight_decay: {low: 5.0e-5, high: 1.5e-3, log: true}
  amazon-photo: *dense
