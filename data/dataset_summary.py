"""The description of a dataset that `quickstudy data` prints and a study stores."""

from pydantic import BaseModel, ConfigDict


class ColumnUsage(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    fate: str  # how the column is used; a released JSON key


class DatasetSummary(BaseModel):
    """The field names are JSON keys. Counts include the samples of `--extra`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    samples: int = 0
    classes: dict[str, int] = {}
    shape: list[int] = []
    splits: dict[str, int] = {}
    epoch_size: int = 0
    baseline: float = 0.0  # validation accuracy of the majority class
    small_validation: bool = False
    columns: list[ColumnUsage] = []
    notes: list[str] = []
