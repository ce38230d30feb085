import functools
import http.server
import threading
from pathlib import Path

import pytest

from lightning_graphs.config import load_config
from lightning_graphs.data.load import load_data


@pytest.fixture
def load():
    """`load_data`, with the `data` section as keyword arguments."""

    def run(graph=None, encoding=None, **settings):
        overrides = {f"data.{key}": value for key, value in settings.items()}
        return load_data(load_config(None, overrides).data, graph, encoding)

    return run


@pytest.fixture
def load_tables(load):
    """Load a graph from the text of its two files."""

    def run(nodes, edges="source,target\na,b\n", **settings):
        for name, text in (("nodes.csv", nodes), ("edges.csv", edges)):
            Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
        return load(nodes="nodes.csv", edges="edges.csv", **settings)

    return run


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A folder that stands in for every publisher. pip sees only the wheels in it."""
    folder = tmp_path / "published"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("LIGHTNING_GRAPHS_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
        monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
        yield folder
        server.shutdown()
