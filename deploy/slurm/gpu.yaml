# Each job is four workers that share one GPU. Each needs 3.5 GB of its memory.
# Add your site's `queue`, `account` and `interface`.
jobqueue:
  slurm:
    name: lensfinder
    cores: 8
    processes: 4
    memory: 20GB
    walltime: "04:00:00"
    death-timeout: 120
    scheduler-options:
      dashboard_address: 127.0.0.1:0
    job-extra-directives:
      - --gres=gpu:1
    worker-extra-args:
      - --resources=GPU=1
      - --memory-limit=0
      - --preload=lensfinder.execution.memory
      - --dashboard-address=127.0.0.1:0
      - --lifetime=230m
      - --lifetime-stagger=4m
