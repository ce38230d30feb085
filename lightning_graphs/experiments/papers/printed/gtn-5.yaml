# Printed figures: "Deep Graph Tree Networks", anonymous, under review.
title: "Graph Tree Networks, table 5: accuracy on Cora, with and without a weight matrix at each hop"
settings: [runs=30, data.name=cora]
average: trimmed
columns:
  Depth 2: [model.depth=2]
  Depth 5: [model.depth=5]
  Depth 10: [model.depth=10]
departures:
  - the paper gives no settings for this table, so each model and its variant take those of table 7.
rows:
  GTCN:
    config: gtcn
    printed: [83.3 ± 0.3, 84.4 ± 0.6, 84.5 ± 0.5]
  GTCN2:
    config: gtcn2
    printed: [80.7 ± 0.5, 80.6 ± 0.6, 80.0 ± 0.8]
  GTAN:
    config: gtan
    by_column: {Depth 2: [model.hop_dropout=0.6], Depth 5: [model.hop_dropout=0.6]}
    printed: [83.0 ± 0.4, 83.7 ± 0.7, 83.3 ± 1.0]
  GTAN2:
    config: gtan2
    by_column: {Depth 2: [model.hop_dropout=0.6], Depth 5: [model.hop_dropout=0.6]}
    printed: [80.8 ± 0.6, 79.1 ± 0.6, 78.6 ± 1.0]
