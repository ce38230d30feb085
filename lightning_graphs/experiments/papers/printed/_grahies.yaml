# Printed figures: Yu et al., "GRAHIES: Multi-Scale Graph Representation Learning with Latent Hierarchical Structure".
# What its tables share. The paper gives no run count.
settings: [runs=10]
departures:
  - >-
    GRAHIES divides each level's coarsening terms by its node count, except in rows named for equation 12, which take
    that equation as printed.
