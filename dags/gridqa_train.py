"""
### Retraining

Does what `gridqa train` does: on Sundays at 06:00 local time, and whenever a daily run finds drift.
A new model takes over only if it is no worse on held-out data, and published values stay as they are.
The daily runs carry on meanwhile with the active models.
"""

from datetime import timedelta

from airflow.sdk import DAG, CronTriggerTimetable

from gridqa.orchestration import alerts, steps, tasks
from gridqa.orchestration.names import TRAINING_DAG

with DAG(
    TRAINING_DAG,
    description="Retrain the meter, voltage and grid models",
    doc_md=__doc__,
    schedule=CronTriggerTimetable("0 6 * * 0", timezone=tasks.zone()),
    params={"last_day": tasks.day_param("The last day to learn from. Empty: up to the newest data.")},
    **tasks.common(task_hours=18, deadline=timedelta(hours=12)),
):
    tasks.Step(
        task_id="train", python_callable=steps.train, outlets=[tasks.MODELS], on_failure_callback=alerts.notify_failure
    )
