# Each job is 16 workers of one thread. Add your site's `queue`, `account` and `interface`.
jobqueue:
  slurm:
    name: lensfinder
    cores: 16
    processes: 16
    memory: 32GB
    walltime: "04:00:00"
    death-timeout: 120
    scheduler-options:
      dashboard_address: 127.0.0.1:0
    worker-extra-args:
      - --memory-limit=0
      - --preload=lensfinder.execution.memory
      - --dashboard-address=127.0.0.1:0
      - --lifetime=230m
      - --lifetime-stagger=4m
