# GraphSAGE, trained as gcn.yaml is. The GRAHIES paper's GraphSage is paper/grahies_sage with model.levels=1.
extends: gcn.yaml
model: {name: sage, aggregator: mean, input_dropout: null}

datasets:
  ogbn-arxiv:
    model: {input_dropout: 0.0}
