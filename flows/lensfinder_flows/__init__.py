"""Prefect flows over the stages of `lensfinder`. They run with a Prefect server or without one."""

import os

# Prefect reads these as it is imported, and hands them to the temporary server that it may start.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
os.environ.setdefault("PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS", "false")
# Its first start builds a database, which on a busy machine outlasts the usual 20 s.
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")

from lensfinder_flows.flows import (
    adapt_model,
    export_catalog,
    fit_lenses,
    search_survey,
    threshold_report,
    train_model,
)

__all__ = [
    "adapt_model",
    "export_catalog",
    "fit_lenses",
    "search_survey",
    "threshold_report",
    "train_model",
]
