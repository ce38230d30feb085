extends: _depth
title: "Graph Tree Networks, table 7: accuracy by depth on Cora"
settings: [runs=30, data.name=cora]
rows:
  GCN:
    printed: [81.5 ± 0.2, 78.1 ± 0.6, 72.3 ± 1.4]
  GAT:
    printed: [83.0 ± 0.5, 80.1 ± 0.6, 78.9 ± 0.9]
  Tree-LSTM:
    printed: [81.9 ± 0.7, 80.9 ± 0.7, 80.4 ± 0.7]
  GTAN:
    printed: [83.0 ± 0.4, 84.3 ± 0.5, 83.4 ± 1.0]
    by_column: {Depth 2: [model.hop_dropout=0.6], Depth 5: [model.hop_dropout=0.6]}
  GTCN:
    printed: [83.3 ± 0.3, 84.4 ± 0.6, 84.5 ± 0.5]
