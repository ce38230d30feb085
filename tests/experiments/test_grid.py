from lightning_graphs.experiments.grid import Grid

GRID = Grid("50% & more", ["", "a|b"], [["[x]_1\nnext", "<b> ± \\input{y}"]], ["see [this](url) on top_k"])


def test_markdown_keeps_text_as_text():
    assert GRID.markdown().splitlines() == [
        r"### 50% \& more",
        "",
        r"|             | a\|b              |",
        r"| ----------- | ----------------- |",
        r"| [x]\_1 next | \<b> ± \\input{y} |",
        "",
        r"- see [this\](url) on top_k",
    ]


def test_latex_keeps_text_as_text():
    lines = GRID.latex().splitlines()
    assert r"\caption{50\% \& more}" in lines
    assert r"{[}x{]}\_1 next & \textless{}b\textgreater{} $\pm$ \textbackslash{}input\{y\} \\" in lines
