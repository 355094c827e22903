"""The environment variables under which MLflow runs. Most are read when MLflow is imported."""

import os

MLFLOW_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",  # its log messages can contain a URL with its password
    # With the default retries, a request to a server that is down takes minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


def configure_mlflow_environment() -> None:
    """Set the variables that the user has not set. Only for processes that Quickstudy owns."""
    for name, value in MLFLOW_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # The working directory's pyproject.toml and uv.lock are unrelated, and can contain tokens.
    os.environ["MLFLOW_LOG_UV_FILES"] = "false"
