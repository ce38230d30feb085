# GRAHIES with GCN modules: the shape of the hierarchy, and dropout.
extends: configs/grahies_gcn.yaml
sweep:
  space:
    model.ratio: {low: 0.002, high: 0.1, log: true}
    model.levels: {low: 2, high: 3}
    model.top_k: [1, 2, 4, 8]
    model.dropout: {low: 0.2, high: 0.8}

# On larger graphs, ratios that give about as many clusters.
datasets:
  amazon-photo: {sweep: {space: {model.ratio: {low: 0.001, high: 0.05}}}}
  coauthor-cs: {sweep: {space: {model.ratio: {low: 0.0005, high: 0.03}}}}
  pubmed: {sweep: {space: {model.ratio: {low: 0.0005, high: 0.03}}}}
  ogbn-arxiv: {sweep: {space: {model.ratio: {low: 0.0001, high: 0.005}}}}
