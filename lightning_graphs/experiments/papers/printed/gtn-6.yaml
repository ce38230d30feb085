extends: gtn-2
title: "Graph Tree Networks, table 6: macro-F1"
score: macro_f1
departures:
  - >-
    these are table 2's runs, whose weights are chosen by validation accuracy. To choose them by macro-F1, as the
    authors' code does for this score, add early_stopping.monitor=val_macro_f1.
rows:
  GCN:
    printed: [80.5 ± 0.4, 68.8 ± 0.3, 78.8 ± 0.3, 87.7 ± 0.3, 87.5 ± 0.4, 86.4 ± 0.3]
  GAT:
    printed: [81.6 ± 0.5, 67.0 ± 0.7, 77.1 ± 0.3, 87.8 ± 0.4, 87.8 ± 0.4, 86.9 ± 0.4]
  Tree-LSTM:
    printed: [80.7 ± 0.6, 64.2 ± 0.9, 76.2 ± 0.6, 88.8 ± 0.2, 88.5 ± 0.2, 88.1 ± 0.2]
  APPNP:
    printed: [81.8 ± 0.4, 68.3 ± 0.3, 78.9 ± 0.2, 89.1 ± 0.5, 89.6 ± 0.3, 88.8 ± 0.5]
  DAGNN:
    printed: [82.5 ± 0.4, 68.9 ± 0.3, 78.9 ± 0.3, 87.5 ± 0.7, 87.4 ± 0.5, 86.9 ± 0.5]
  GTAN:
    printed: [81.7 ± 0.6, 68.0 ± 0.4, 78.6 ± 0.3, 90.2 ± 0.4, 90.6 ± 0.3, 89.8 ± 0.3]
  GTCN:
    printed: [82.8 ± 0.7, 69.1 ± 0.6, 78.9 ± 0.3, 90.6 ± 0.2, 90.5 ± 0.2, 90.2 ± 0.2]
