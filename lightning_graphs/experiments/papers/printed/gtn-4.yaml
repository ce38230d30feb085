# Printed figures: "Deep Graph Tree Networks", anonymous, under review.
title: "Graph Tree Networks, table 4: milliseconds an epoch"
score: epoch_ms
average: median
settings: [runs=3, trainer.max_epochs=200, early_stopping.patience=null]
columns:
  Cora: [data.name=cora]
  CiteSeer: [data.name=citeseer]
  PubMed: [data.name=pubmed]
  Coauthor-CS: [data.name=coauthor-cs, data.split_index=0]
departures:
  - >-
    our time is that of a whole fit of 200 epochs, over 200, so it holds start-up, validation and logging. The paper
    gives the training time, and does not name its hardware.
rows:
  GCN, 2 hops:
    config: gcn
    printed: [3.5, 3.3, 3.6, 7.4]
  GAT, 2 hops:
    config: gat
    printed: [4.7, 4.6, 5.0, 12.0]
  GCN, 10 hops:
    config: gcn
    settings: [model.depth=10]
    printed: [14.3, 13.9, 19.1, 25.9]
  GAT, 10 hops:
    config: gat
    settings: [model.depth=10, model.dropout=0.2, model.attention_dropout=0, optimizer.weight_decay=5e-3]
    printed: [17.6, 17.8, 21.8, 32.7]
  APPNP, 10 hops:
    config: appnp
    printed: [3.7, 3.5, 3.8, 12.0]
  DAGNN, 10 hops:
    config: dagnn
    printed: [4.7, 4.6, 5.1, 13.2]
  GTAN, 10 hops:
    config: gtan
    printed: [17.7, 18.1, 19.4, 34.4]
  GTCN, 10 hops:
    config: gtcn
    printed: [3.7, 3.6, 8.1, 18.6]
