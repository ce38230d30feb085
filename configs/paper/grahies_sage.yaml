# GRAHIES-Sage as the paper gives it (section IV-B and table III).
extends: grahies_gcn.yaml
model: {module: sage, depth: 2, head: linear, level_importance: true}

datasets:
  citeseer:
    model: {ratio: 0.08}
