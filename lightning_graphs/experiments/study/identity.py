"""What must stay the same for a study's old and new trials to be comparable."""

import json
from typing import Any

from lightning_graphs.config import Config
from lightning_graphs.config.fields import flatten
from lightning_graphs.config.sweep import SweepConfig
from lightning_graphs.data.node_data import NodeData
from lightning_graphs.errors import UserError
from lightning_graphs.experiments import records
from lightning_graphs.redaction import redacted
from lightning_graphs.training import assembly

Identity = dict[str, dict[str, str]]

# Machines keep the same files in different places, and the fingerprint covers what is in them.
_FREE_KEYS = {"test", "tracking.run_name", "tracking.report", *records.PLACEMENT_KEYS}
_FREE_KEYS |= {f"data.{key}" for key in ("nodes", "edges", "features", "path", "split_file")}


def identity(config: SweepConfig, data: NodeData) -> Identity:
    defaults = flatten(Config().to_dict())
    base = flatten(assembly.resolved(config.base).to_dict())
    return {
        "space": {key: redacted(str(dimension)) for key, dimension in config.space.items()},
        # Without defaults, so that a study outlives the arrival of a new setting.
        "base config": {
            key: _text(value) for key, value in base.items() if key not in _FREE_KEYS and value != defaults.get(key)
        },
        "objective": {"sweep.metric": config.metric},
        "data": {"fingerprint": data.fingerprint[:16]},
    }


def _text(value: Any) -> str:
    return redacted(json.dumps(value, ensure_ascii=False))


def refuse_changes(name: str, stored: Identity | None, current: Identity) -> None:
    way_out = "start another study with sweep.name=NAME"
    if stored is None:
        raise UserError(f"The storage holds a study {name} that lightning_graphs did not make. Please {way_out}.")
    changes = []
    for part, now in current.items():
        before, unset = stored[part], "its default" if part == "base config" else "not searched"
        changes += [
            f"  the {part}: {key} was {before.get(key, unset)}, and is now {now.get(key, unset)}"
            for key in sorted(before.keys() | now.keys())
            if before.get(key) != now.get(key)
        ]
    if changes:
        raise UserError(
            "\n".join([f"The study {name} cannot go on, because these have changed:", *changes])
            + f"\nChange them back, or {way_out}."
        )
