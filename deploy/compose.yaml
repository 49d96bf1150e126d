# A Prefect server and worker, and a Dask cluster, on one machine. See docs/deploy.md.
name: lensfinder

x-environment: &environment
  PREFECT_API_URL: http://prefect-server:4200/api
  PREFECT_API_AUTH_STRING: ${PREFECT_LOGIN:?set PREFECT_LOGIN to user:password}
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /tls/cert.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /tls/cert.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /tls/key.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /tls/cert.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /tls/key.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /tls/cert.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /tls/key.pem
  # Passed on only where they are set.
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_ENDPOINT_URL:

x-service: &service
  image: lensfinder:cpu
  pull_policy: never
  init: true
  restart: unless-stopped
  user: ${LENSFINDER_USER:-1000:1000}
  environment: *environment
  volumes:
    - ${LENSFINDER_DATA:?set LENSFINDER_DATA to the folder for tiles and runs}:/data
    - ./tls:/tls:ro

services:
  prefect-server:
    <<: *service
    command: prefect server start --host 0.0.0.0 --port 4200 --analytics-off
    environment:
      PREFECT_HOME: /data/.prefect
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_LOGIN}
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/ui
    ports:
      - 127.0.0.1:4200:4200
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 4200))"]
      interval: 5s
      retries: 24

  prefect-worker:
    <<: *service
    command: prefect worker start --pool lensfinder --type process --install-policy never
    depends_on:
      prefect-server:
        condition: service_healthy

  prefect-deploy:
    <<: *service
    command: prefect --no-prompt deploy --all --prefect-file /opt/lensfinder/deploy/prefect.yaml
    # It fails until the worker has made the pool.
    restart: on-failure:10
    depends_on: [prefect-worker]

  dask-scheduler:
    <<: *service
    command: dask scheduler --protocol tls --port 8786 --dashboard-address 127.0.0.1:8787

  dask-worker:
    <<: *service
    command: >-
      dask worker tls://dask-scheduler:8786 --nworkers ${LENSFINDER_WORKERS:-2} --nthreads 1
      --memory-limit 0 --preload lensfinder.execution.memory --dashboard-address 127.0.0.1:0
    depends_on: [dask-scheduler]

  dask-gpu-worker:
    <<: *service
    profiles: [gpu]
    image: lensfinder:cuda
    command: >-
      dask cuda worker tls://dask-scheduler:8786 --resources GPU=1 --nthreads 4
      --memory-limit 0 --preload lensfinder.execution.memory --dashboard-address 127.0.0.1:0
    depends_on: [dask-scheduler]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
