# JK-Net, trained as gcn.yaml is. Neither paper measures it.
extends: gcn.yaml
model: {name: jknet, jump: concat}
