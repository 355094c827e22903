"""The saved view of an experiment's runs. MLflow's default hides the trials and their metrics."""

import json
import time

from quickstudy.study.schema.study import StudySpec
from quickstudy.study.tracking.run_data import to_mlflow_key

VIEW_KEY = "quickstudy"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW_KEY}"


def build_runs_view(spec: StudySpec) -> str:
    """Return the value of VIEW_TAG: the trials, best first, with their hyperparameters."""
    evaluation = spec.evaluation
    metrics = [evaluation.objective_name, "estimate"]
    metrics += [] if evaluation.objective == "score" else ["epochs_at_least", "reached"]
    # The run's name already shows the model and the optimizer.
    params = [name for name in spec.space.searched_names if name not in ("model", "optimizer")]
    state = {
        "selectedColumns": [f"metrics.`{name}`" for name in metrics]
        + [f"params.`{to_mlflow_key(name)}`" for name in params],
        "searchFilter": "tags.kind = 'trial'",
        "orderByKey": f"metrics.`{evaluation.objective_name}`",
        "orderByAsc": not evaluation.is_maximized,
    }
    name = "Best first" if evaluation.objective == "score" else "Fastest first"
    now = int(time.time() * 1000)
    return json.dumps({"name": name, "createdAt": now, "state": json.dumps(state)})
