# Printed figures: "Deep Graph Tree Networks", anonymous, under review.
title: "Graph Tree Networks, table 3: accuracy on ogbn-arxiv"
settings: [runs=10]
columns:
  ogbn-arxiv: [data.name=ogbn-arxiv]
departures:
  - >-
    as in the authors' published code and not their appendix, GTCN and GTAN have two input layers and apply the second
    dropout once, GTCN normalises by rows and ends with a ReLU, and DAGNN drops no input features.
rows:
  GCN: {config: gcn, printed: [71.7 ± 0.2]}
  GAT: {config: gat, printed: [71.8 ± 0.1]}
  Tree-LSTM: {config: tree_lstm, printed: [71.4 ± 0.3]}
  APPNP: {config: appnp, printed: [71.5 ± 0.1]}
  DAGNN: {config: dagnn, printed: [72.1 ± 0.3]}
  GTAN: {config: gtan, printed: [72.7 ± 0.2]}
  GTCN: {config: gtcn, printed: [72.3 ± 0.2]}
