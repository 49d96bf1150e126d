# From this folder, with a worker running on the pool `lensfinder`:  prefect deploy --all
# Relative paths in parameters start from the folder in which that command was given.
name: lensfinder

definitions:
  pool: &pool
    name: lensfinder
    job_variables:
      # A flow run imports Prefect before it imports the flow.
      env:
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"

deployments:
  - name: search
    entrypoint: lensfinder_flows.search_survey
    work_pool: *pool

  - name: new-tiles
    description: Each night, search the tiles that are new or changed, and rank the whole run again.
    entrypoint: lensfinder_flows.search_survey
    work_pool: *pool
    parameters:
      inputs: /data/tiles
      out: /data/run
      keep: candidates
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
    # If last night's search is still going, tonight's would only find the run locked.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW

  - name: fit
    entrypoint: lensfinder_flows.fit_lenses
    work_pool: *pool

  - name: export
    entrypoint: lensfinder_flows.export_catalog
    work_pool: *pool

  - name: report
    entrypoint: lensfinder_flows.threshold_report
    work_pool: *pool

  - name: train
    entrypoint: lensfinder_flows.train_model
    work_pool: *pool

  - name: adapt
    entrypoint: lensfinder_flows.adapt_model
    work_pool: *pool
