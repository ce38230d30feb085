"""A trained run's explanations, for the command and for Python."""

from pathlib import Path

from lightning_graphs.config.loading import Overrides
from lightning_graphs.errors import UserError
from lightning_graphs.experiments import records
from lightning_graphs.experiments.trained import Trained, load_trained
from lightning_graphs.files import replacing
from lightning_graphs.prediction.table import model_output
from lightning_graphs.reports.cluster_figures import coarse_graph_figure
from lightning_graphs.reports.clusters import describe_hierarchy, partitions
from lightning_graphs.reports.drawing import Palette
from lightning_graphs.reports.graphml import LARGEST_INPUT, write_graphml
from lightning_graphs.reports.node import METHODS, Facts, explain_node
from lightning_graphs.reports.node_figures import feature_figure, tree_figure
from lightning_graphs.reports.pages import render
from lightning_graphs.reports.request import Request
from lightning_graphs.reports.subject import Subject
from lightning_graphs.reports.terminal import hierarchy_text, node_text


def explanation(
    run_id: str,
    graph: object | None = None,
    overrides: Overrides = (),
    *,
    node: str | int | None = None,
    out: str | Path | None = None,
    class_name: str | None = None,
    top: int | None = None,
) -> Facts:
    """What `explain --json` prints. The keyword arguments are that command's options.

    Args:
        run_id: a run's id, or `latest`. A parent run stands for its best child on validation.
        graph: a graph in memory, which may have changed since training. None reads the run's own data.
        overrides: `data` keys that name changed files, and `tracking.uri`.
    """
    request = Request(None if node is None else str(node), out, class_name, top)
    return answer(load_trained(run_id, overrides, graph), request)[0]


def answer(trained: Trained, request: Request) -> tuple[Facts, str]:
    """Write the file that is asked for. Returns the explanation as plain values, and as text."""
    checkpoint, data = trained.checkpoint, trained.data
    title = records.run_name(checkpoint.config, data)
    subject = Subject(title, trained.run.id, checkpoint, data, model_output(trained.model, data))
    if request.node is None:
        facts, text = _hierarchy(subject, request.out)
    else:
        facts = explain_node(subject, trained.model, request.node, request.class_name, request.rows)
        text = node_text(facts)
        if request.out is not None:
            tree, features = tree_figure(facts, subject), facts["features"] and feature_figure(facts["features"])
            page = render("node", subject, facts=facts, method=METHODS[facts["method"]], tree=tree, features=features)
            _write(page, request.out)
    ending = "Add --out FILE.html for a page with pictures." if request.out is None else f"Wrote {request.out}."
    return facts | {"run_id": trained.run.id, "out": request.out and str(request.out)}, f"{text}\n{ending}"


def _hierarchy(subject: Subject, out: Path | None) -> tuple[Facts, str]:
    if not subject.output.hierarchy:
        raise UserError(
            f"This {subject.checkpoint.config.model.name} model has no hierarchy to show. Name a node to explain, such "
            f"as --node {subject.ids[0]!r}, or train a GRAHIES config with model.levels above 1."
        )
    levels = partitions(subject)
    facts = describe_hierarchy(subject, levels)
    text = hierarchy_text(facts)
    if out is not None and out.suffix.lower() == ".html":
        _write(render("hierarchy", subject, facts=facts, graph=coarse_graph_figure(levels, Palette(subject))), out)
    elif out is not None:
        with replacing(out) as draft:
            if not write_graphml(subject, levels, facts, draft):
                text += f"\nThe file holds only the clusters, as the graph has over {LARGEST_INPUT:,} nodes and edges."
    return facts, text


def _write(page: str, out: Path) -> None:
    with replacing(out) as draft:
        draft.write_text(page, encoding="utf-8")
