"""A weighted sum of trained models."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, singledispatch
from typing import Any

from lightning_graphs.data.encoding import Encoding
from lightning_graphs.data.graph_features import rescaled
from lightning_graphs.data.node_data import NodeData
from lightning_graphs.errors import UserError
from lightning_graphs.logs import log
from lightning_graphs.models import Output
from lightning_graphs.prediction.checkpoint import Checkpoint
from lightning_graphs.prediction.known_labels import with_known_labels
from lightning_graphs.prediction.label_propagation import LabelPropagation
from lightning_graphs.prediction.links.scoring import LinkOutput
from lightning_graphs.prediction.predictor import Predictor


@dataclass(frozen=True)
class Member:
    """One model of an ensemble.

    Args:
        name: as in the leaderboard.
        checkpoint: its encoding holds only the target, since the rest is the ensemble's.
        temperature: its logits are divided by this, which calibrates them.
        scaling: a further scaling of the features, as `data.scaling.fit_scaling` gives it.
        correction: applied to its classes.
    """

    name: str
    checkpoint: Checkpoint
    temperature: float = 1.0
    scaling: dict[str, Any] | None = None
    correction: LabelPropagation | None = None

    def to_dict(self) -> dict[str, Any]:
        correction = self.correction and asdict(self.correction)
        return vars(self) | {"checkpoint": self.checkpoint.to_dict(), "correction": correction}

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "Member":
        correction = values["correction"] and LabelPropagation(**values["correction"])
        checkpoint = Checkpoint.from_dict(values["checkpoint"])
        return Member(values["name"], checkpoint, values["temperature"], values["scaling"], correction)

    def predictor(self, encoding: Encoding) -> Predictor:
        encoding = dataclasses.replace(encoding, target=self.checkpoint.encoding.target)
        return Predictor.of(dataclasses.replace(self.checkpoint, encoding=encoding))

    def model_data(self, data: Any) -> Any:
        """`data` as its predictor takes it."""
        return data if self.scaling is None else rescaled(data, self.scaling)

    def output(self, predictor: Predictor, data: Any) -> Output:
        """Corrected, but not yet divided by the temperature."""
        output = predictor.predict(self.model_data(data))
        if self.correction is None:
            return output
        split, target = data.splits[self.checkpoint.split], predictor.task.target
        return dataclasses.replace(output, logits=self.correction.applied(output.logits, data, split, target))  # type: ignore[arg-type]


class EnsemblePredictor(Predictor):
    """logits = Σ weight · the member's calibrated logits.

    Its `state_dict` holds the `members`, heaviest first, their `weights`, and any `known` labels that they read.
    """

    @cached_property
    def members(self) -> list[tuple[Member, Predictor, float]]:
        state = self.checkpoint.state_dict
        members = [Member.from_dict(values) for values in state["members"]]
        pairs = zip(members, state["weights"], strict=True)
        return [(member, member.predictor(self.checkpoint.encoding), weight) for member, weight in pairs]

    @property
    def inductive(self) -> bool:
        return all(predictor.inductive for _, predictor, _ in self.members)

    def serving(self, data: Any) -> tuple[list[tuple[Member, Predictor, float]], Any]:
        """The members that can serve `data`, and `data` with the labels that they read."""
        known, split = self.checkpoint.state_dict.get("known"), data.splits[self.checkpoint.split]
        if known is None:
            return self.members, data
        if len(split.train):
            return self.members, with_known_labels(data, split, known)
        able = [entry for entry in self.members if not needs_training_nodes(entry[0])]
        if not able:
            raise UserError(
                "Each model of this ensemble reads its training nodes' labels, and this graph has none of those nodes. "
                "Keep them in it, or run auto on this graph."
            )
        factor = sum(weight for *_, weight in self.members) / sum(weight for *_, weight in able)
        return [(member, predictor, weight * factor) for member, predictor, weight in able], data

    def model_output(self, data: Any) -> Output:
        members, data = self.serving(data)
        if left_out := len(self.members) - len(members):
            log.info(f"This graph has no training node, so {left_out} model(s) that read their labels are left out.")
        return weighted_sum((each.output(model, data), weight / each.temperature) for each, model, weight in members)


def needs_training_nodes(member: Member) -> bool:
    return bool(member.checkpoint.config.data.label_input) or member.checkpoint.predictor == "label_propagation"


def reads_labels(members: Sequence[Member], data: Any) -> bool:
    return isinstance(data, NodeData) and any(each.correction or needs_training_nodes(each) for each in members)


def weighted_sum(parts: Iterable[tuple[Output, float]]) -> Output:
    """The embeddings are those of the first output that has any."""
    outputs, weights, embedding = list[Output](), list[float](), None
    for output, weight in parts:
        embedding = output.embedding if embedding is None else embedding
        outputs.append(dataclasses.replace(output, embedding=None))
        weights.append(weight)
    return dataclasses.replace(_summed(outputs[0], outputs, weights), embedding=embedding)


@singledispatch
def _summed(first: Output, outputs: Sequence[Any], weights: Sequence[float]) -> Output:
    logits = sum(weight * output.logits.float() for output, weight in zip(outputs, weights, strict=True))
    return dataclasses.replace(first, logits=logits)  # type: ignore[arg-type]


@_summed.register
def _summed_scorers(first: LinkOutput, outputs: Sequence[Any], weights: Sequence[float]) -> Output:
    """The sum must score any pair, and not only those that are held out."""
    parts = [(output.scorer.classify, weight) for output, weight in zip(outputs, weights, strict=True)]
    return LinkOutput.of(first.scorer.inputs, lambda *pairs: sum(weight * score(*pairs) for score, weight in parts))  # type: ignore[arg-type, return-value]
