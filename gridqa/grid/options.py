"""Settings of the grid detectors."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class GridOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    false_alarm_rate: float = Field(
        0.001, gt=0, le=0.1, description="Share of normal snapshots that may raise an alarm. Sets the threshold."
    )
    training_days: int = Field(730, ge=7, description="A model learns from at most this many of the newest days.")
    min_training_days: int = Field(
        14, ge=7, description="A grid with snapshots on fewer days gets no model yet, and its snapshots wait."
    )
    drift_share: float = Field(
        0.25,
        gt=0,
        le=1,
        description="A grid has drifted when this share of its last week is anomalous or unknown to the model.",
    )
    paper_model: Literal["lstm", "dense"] = Field("lstm", description="The autoencoder of the `paper` profile.")
    paper_max_epochs: int = Field(150, ge=1, description="The `paper` profile's limit on epochs, for each phase.")
    paper_threshold_over: Literal["all", "kept"] = Field(
        "all", description="The windows whose 95th percentile is the `paper` threshold: all, or those kept for phase 2."
    )
