extends: _depth
title: "Graph Tree Networks, table 9: accuracy by depth on PubMed"
settings: [runs=30, data.name=pubmed]
rows:
  GCN:
    printed: [79.0 ± 0.3, 76.7 ± 0.6, 75.3 ± 0.9]
  GAT:
    printed: [77.6 ± 0.4, 76.9 ± 0.5, 77.1 ± 0.7]
  Tree-LSTM:
    printed: [76.6 ± 0.6, 76.9 ± 0.4, 77.3 ± 0.5]
  GTAN:
    printed: [79.1 ± 0.4, 79.3 ± 0.4, 79.4 ± 0.2]
  GTCN:
    printed: [78.5 ± 0.5, 78.6 ± 0.5, 79.2 ± 0.3]
