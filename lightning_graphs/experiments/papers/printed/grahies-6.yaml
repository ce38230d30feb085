extends: _grahies
title: "GRAHIES, table VI: accuracy by the number of clusters that a node reads from (0 is all)"
columns:
  Flat GCN: [model.levels=1]
  k = 0: [model.top_k=0]
  k = 1: [model.top_k=1]
  k = 2: [model.top_k=2]
  k = 3: [model.top_k=3]
  k = 4: [model.top_k=4]
  k = 5: [model.top_k=5]
rows:
  Cora:
    config: paper/grahies_gcn
    settings: [data.name=cora]
    printed: [81.5, 82.7, 82.6, 83.2, 83.1, 83.1, 83.1]
  CiteSeer:
    config: paper/grahies_gcn
    settings: [data.name=citeseer]
    printed: [70.3, 68.3, 72.1, 71.4, 71.4, 71.3, 71.3]
