"""Run every Python snippet of the README and the manual, with small budgets."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SNIPPETS = [
    (page.name, snippet)
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    for snippet in re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text())
]
# Caps the budgets, and creates the files, studies and variables that the snippets assume.
SETUP = """
from pathlib import Path
import numpy as np, pandas as pd
from PIL import Image
from quickstudy.study import api, search

def cap_budgets(run):
    caps = {"trials": 2, "seeds": 1, "final_seeds": 2, "final_epochs": 1}
    return lambda settings, *args, **kwargs: run(settings.model_copy(update=caps), *args, **kwargs)
for name in ("run_search", "run_train", "run_compare"):
    setattr(api, name, cap_budgets(getattr(api, name)))

rng = np.random.default_rng(0)
y = np.arange(90) % 2
x = rng.normal(size=(90, 3)) + 4 * y[:, None]
df = pd.DataFrame(x, columns=["a", "b", "c"]).assign(species=y)
for index, label in enumerate(y):
    Path(f"drawings/{label}").mkdir(parents=True, exist_ok=True)
    image = Image.fromarray((rng.integers(100, size=(8, 8)) + 150 * label).astype(np.uint8))
    for path in (f"drawings/{label}/{index}.png", "a.png", "b.jpg"):
        image.save(path)
table_uri = search(df, label="species", name="birds").as_json()["model"]["uri"]
image_uri = search("drawings", name="shapes").as_json()["model"]["uri"]

for page, snippet in SNIPPETS:
    source = snippet.replace("models:/m-…", image_uri if "a.png" in snippet else table_uri)
    exec(compile(source, page, "exec"), dict(df=df, new_df=df, frame=df, x=x, y=y))
"""


def test_snippets_run_without_errors(workspace):
    assert SNIPPETS
    script = f"exec({SETUP!r}, {{'SNIPPETS': {SNIPPETS!r}}})"
    process = workspace("--version", before=script)
    assert process.code == 0, process.err[-3000:]
