extends: _grahies
title: "GRAHIES, table IV: accuracy"
columns:
  Cora: [data.name=cora]
  CiteSeer: [data.name=citeseer]
  PubMed: [data.name=pubmed]
rows:
  DeepWalk:
    config: deepwalk
    printed: [67.2, 43.2, 65.3]
    departure: the paper quotes its figures and gives no settings; these are ours.
  Planetoid:
    config: planetoid
    printed: [75.7, 64.7, 77.2]
    departure: the transductive form, with DeepWalk's walks and no label context. The paper quotes its figures.
  Chebyshev: {config: chebyshev, printed: [81.2, 69.8, 74.4]}
  GCN: {config: paper/grahies_gcn, settings: [model.levels=1], printed: [81.5, 70.3, 76.9]}
  GRAHIES-GCN: {config: paper/grahies_gcn, printed: [83.0, 72.1, 78.9]}
  GRAHIES-GCN, equation 12: {config: paper/grahies_gcn, settings: [loss.reduction=sum]}
  GraphSage: {config: paper/grahies_sage, settings: [model.levels=1], printed: [77.5, 65.9, 75.9]}
  GRAHIES-Sage: {config: paper/grahies_sage, printed: [78.9, 66.9, null]}
  GRAHIES-Sage, equation 12: {config: paper/grahies_sage, settings: [loss.reduction=sum]}
