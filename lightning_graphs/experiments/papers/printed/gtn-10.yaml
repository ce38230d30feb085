extends: _depth
title: "Graph Tree Networks, table 10: accuracy by depth on Coauthor-CS (3)"
settings: [runs=30, data.name=coauthor-cs, data.split_index=2]
rows:
  GCN:
    printed: [89.7 ± 0.2, 87.1 ± 0.7, 82.9 ± 0.8]
  GAT:
    printed: [89.5 ± 0.4, 85.9 ± 1.6, 83.8 ± 0.6]
    departure: >-
      every run counts here. At depths 5 and 10 the authors' notebooks first drop the runs that scored under 80; with
      them they give 77.3 ± 18.2 and 74.5 ± 13.1.
  Tree-LSTM:
    printed: [90.8 ± 0.2, 91.0 ± 0.1, 90.8 ± 0.2]
  GTAN:
    printed: [91.7 ± 0.2, 91.7 ± 0.2, 92.0 ± 0.3]
    departure: as in the authors' published runs, one attention vector, starting at zero, serves all hops.
  GTCN:
    printed: [92.1 ± 0.2, 92.0 ± 0.2, 92.4 ± 0.2]
