import torch

from lightning_graphs.models.base import Output, rate_or
from lightning_graphs.models.deepwalk import WalkEmbedded
from lightning_graphs.models.layers import Dense
from lightning_graphs.ops import AnyGraph, Matrix


class Planetoid(WalkEmbedded):
    """Transductive Planetoid (Yang et al. 2016): logits = [ReLU(x W_x) ‖ ReLU(e W_e)] W, with e a node's embedding.

    The embeddings learn the graph context first and then stay fixed. The paper's label context is left out.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_nodes: int,
        *,
        hidden: int = 50,
        dropout: float = 0.5,
        input_dropout: float | None = None,
        walks: int = 10,
        walk_length: int = 40,
        window: int = 10,
    ) -> None:
        super().__init__(num_nodes, hidden, walks, walk_length, window)
        self.from_features = Dense(in_channels, hidden, "relu", rate_or(input_dropout, dropout), dropout)
        self.from_embeddings = Dense(hidden, hidden, "relu", dropout, dropout)
        self.classifier = Dense(2 * hidden, out_channels)

    def run(self, x: Matrix, graph: AnyGraph, logits_only: bool) -> Output:
        embedding = torch.cat([self.from_features(x), self.from_embeddings(self.embeddings)], 1)
        return Output(self.classifier(embedding), embedding)
