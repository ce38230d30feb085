# Printed figures: "Deep Graph Tree Networks", anonymous, under review.
# What tables 7 to 10 share (section 3.2).
average: trimmed
columns:
  Depth 2: [model.depth=2]
  Depth 5: [model.depth=5]
  Depth 10: [model.depth=10]
rows:
  GCN: {config: gcn}
  GAT:
    config: gat
    by_column:
      Depth 5: [model.attention_dropout=0]
      Depth 10: [model.dropout=0.2, model.attention_dropout=0, optimizer.weight_decay=5e-3]
  Tree-LSTM:
    config: tree_lstm
    departure: as in the authors' published runs, one cell serves all hops, with no forget gate for each child.
  GTAN: {config: gtan}
  GTCN: {config: gtcn}
