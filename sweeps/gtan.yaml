# GTAN: how far to look, how much to drop, how attention starts, and the optimizer.
extends: configs/gtan.yaml
sweep:
  space:
    model.depth: {low: 2, high: 16}
    model.dropout: {low: 0.2, high: 0.9}
    model.hop_dropout: {low: 0.0, high: 0.8}
    model.attention_init: [glorot, zero]
    optimizer.lr: {low: 2.0e-3, high: 5.0e-2, log: true}
    optimizer.weight_decay: {low: 1.0e-5, high: 1.0e-2, log: true}

datasets:
  ogbn-arxiv:
    sweep:
      space: {model.depth: {high: 8}}
