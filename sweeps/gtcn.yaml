# GTCN: how far to look, how much to drop, and the optimizer.
extends: configs/gtcn.yaml
sweep:
  space:
    model.depth: {low: 2, high: 16}
    model.hidden: [32, 64, 128]
    model.dropout: {low: 0.2, high: 0.9}
    model.hop_dropout: {low: 0.0, high: 0.8}
    optimizer.lr: {low: 2.0e-3, high: 5.0e-2, log: true}
    optimizer.weight_decay: {low: 1.0e-5, high: 1.0e-2, log: true}

datasets:
  # Unset, hop_dropout follows dropout. Set to the same, it gives the base config a place in the space.
  cora: {model: {hop_dropout: 0.6}}
  amazon-photo: {model: {hop_dropout: 0.6}}
  ogbn-arxiv:
    model: {hop_dropout: 0.2}
    sweep:
      space: {model.depth: {high: 8}, model.hidden: [128, 256]}
