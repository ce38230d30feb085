extends: _depth
title: "Graph Tree Networks, table 8: accuracy by depth on CiteSeer"
settings: [runs=30, data.name=citeseer]
rows:
  GCN:
    printed: [71.6 ± 0.3, 64.8 ± 1.0, 58.8 ± 1.9]
  GAT:
    printed: [71.1 ± 0.9, 68.1 ± 0.9, 66.6 ± 1.0]
  Tree-LSTM:
    printed: [68.6 ± 1.0, 65.8 ± 1.1, 64.7 ± 1.2]
  GTAN:
    printed: [71.5 ± 0.6, 71.7 ± 0.6, 71.4 ± 0.4]
    departure: as in the authors' published runs, the second dropout is 0.6 at depth 10 too, and attention starts at zero.
  GTCN:
    printed: [72.2 ± 0.7, 72.8 ± 0.5, 72.9 ± 0.5]
