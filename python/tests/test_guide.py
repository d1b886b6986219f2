import re

from support import ROOT


def test_the_guides_examples_run():
    path = ROOT / "docs" / "python.md"
    text, names = path.read_text(encoding="utf-8"), {}
    examples = list(re.finditer(r"```python\n(.*?)```", text, re.DOTALL))
    assert examples
    for example in examples:
        # Padded, so that a failure has the guide's own line.
        code = "\n" * text.count("\n", 0, example.start(1)) + example[1]
        exec(compile(code, path, "exec"), names)  # noqa: S102
