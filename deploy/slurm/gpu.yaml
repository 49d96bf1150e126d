# Each job is one worker with one GPU, whose threads read and cut while the GPU scores.
# Add your site's `queue`, `account` and `interface`.
jobqueue:
  slurm:
    name: lensfinder
    cores: 8
    processes: 1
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
