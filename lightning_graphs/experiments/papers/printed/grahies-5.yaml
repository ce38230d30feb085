extends: _grahies
title: "GRAHIES, table V: accuracy with coupled and decoupled coarsening"
columns:
  Cora: [data.name=cora]
  CiteSeer: [data.name=citeseer]
  PubMed: [data.name=pubmed]
rows:
  GCN: {config: paper/grahies_gcn, settings: [model.levels=1], printed: [81.5, 70.3, 76.9]}
  GRAHIES-GCN: {config: paper/grahies_gcn, printed: [83.0, 72.1, 78.9]}
  Decoupled: {config: paper/grahies_gcn, settings: [model.coarsening=decoupled], printed: [81.0, 71.1, 79.0]}
