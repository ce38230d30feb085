title: "Graph Tree Networks, figure 2: accuracy by depth"
across: model.depth
panels: {Cora: gtn-7, CiteSeer: gtn-8, PubMed: gtn-9, Coauthor-CS (3): gtn-10}
