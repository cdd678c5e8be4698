"""What the runner hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

from benchmark.metrics import metric_names
from benchmark.specs import RunSpec

if TYPE_CHECKING:
    from mlflow.entities import Run

Status = Literal["finished", "reused", "failed"]


@dataclass(frozen=True)
class RunResult:
    spec: RunSpec
    status: Status
    run_id: str | None
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Test metrics, those of validation (`val_score`), and costs. An undefined one is absent."""
    error: str | None = None

    @classmethod
    def reused(cls, spec: RunSpec, run: "Run") -> Self:
        metrics = {name: value for name, value in run.data.metrics.items() if "/" not in name}
        return cls(spec, "reused", run.info.run_id, metrics)

    def as_json(self) -> dict[str, Any]:
        on_test = {name: self.metrics.get(name) for name in metric_names()}
        return {
            "model": self.spec.model,
            "variant": self.spec.variant,
            "dataset": self.spec.data.name,
            "protocol": self.spec.data.protocol,
            "seed": self.spec.seed,
            "run_id": self.run_id,
            "status": self.status,
            "error": self.error,
            "metrics": on_test | {name: self.metrics[name] for name in sorted(self.metrics.keys() - on_test.keys())},
        }
