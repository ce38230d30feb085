# GTAN with a weight matrix at each hop (section 3.3 of the Graph Tree Networks paper).
extends: gtan.yaml
model: {name: gtan2}
