extends: _grahies
title: "GRAHIES, table VII: accuracy by coarsening ratio"
columns:
  Flat GCN: [model.levels=1]
  Ratio 0.005: [model.ratio=0.005]
  Ratio 0.01: [model.ratio=0.01]
  Ratio 0.02: [model.ratio=0.02]
  Ratio 0.03: [model.ratio=0.03]
  Ratio 0.04: [model.ratio=0.04]
  Ratio 0.05: [model.ratio=0.05]
rows:
  Cora:
    config: paper/grahies_gcn
    settings: [data.name=cora]
    printed: [81.5, 82.4, 83.2, 80.5, 80.4, 82.1, 81.4]
