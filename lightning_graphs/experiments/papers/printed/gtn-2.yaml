# Printed figures: "Deep Graph Tree Networks", anonymous, under review.
title: "Graph Tree Networks, table 2: accuracy"
average: trimmed
settings: [runs=30]
columns:
  Cora: [data.name=cora]
  CiteSeer: [data.name=citeseer]
  PubMed: [data.name=pubmed]
  Coauthor-CS (1): [data.name=coauthor-cs, data.split_index=0]
  Coauthor-CS (2): [data.name=coauthor-cs, data.split_index=1]
  Coauthor-CS (3): [data.name=coauthor-cs, data.split_index=2]
rows:
  GCN:
    config: gcn
    printed: [81.5 ± 0.2, 71.6 ± 0.3, 79.0 ± 0.3, 90.7 ± 0.2, 90.2 ± 0.2, 89.7 ± 0.2]
  GAT:
    config: gat
    printed: [83.0 ± 0.5, 71.1 ± 0.9, 77.6 ± 0.4, 90.4 ± 0.3, 90.3 ± 0.5, 89.5 ± 0.4]
  Tree-LSTM:
    config: tree_lstm
    printed: [81.9 ± 0.7, 68.6 ± 1.0, 76.6 ± 0.6, 91.0 ± 0.2, 90.8 ± 0.2, 90.8 ± 0.2]
    departure: as in the authors' published runs, one cell serves all hops, with no forget gate for each child.
  APPNP:
    config: appnp
    printed: [83.6 ± 0.5, 71.6 ± 0.5, 79.6 ± 0.2, 91.8 ± 0.4, 91.8 ± 0.3, 91.4 ± 0.3]
  DAGNN:
    config: dagnn
    printed: [84.0 ± 0.5, 72.6 ± 0.5, 79.6 ± 0.4, 90.4 ± 0.3, 90.3 ± 0.4, 89.6 ± 0.6]
  GTAN:
    config: gtan
    printed: [83.4 ± 1.0, 71.4 ± 0.4, 79.4 ± 0.2, 92.2 ± 0.3, 92.4 ± 0.2, 92.0 ± 0.3]
    departure: >-
      as in the authors' published runs and not their appendix, the second dropout on CiteSeer is 0.6, attention starts
      at zero on CiteSeer and Coauthor-CS, and one attention vector serves all hops on Coauthor-CS.
  GTCN:
    config: gtcn
    printed: [84.5 ± 0.6, 72.9 ± 0.5, 79.2 ± 0.3, 92.7 ± 0.1, 92.5 ± 0.1, 92.4 ± 0.2]
