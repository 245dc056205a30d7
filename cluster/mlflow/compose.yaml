# MLflow behind a password, its runs in PostgreSQL and its artifacts in a bucket that sweeps can use too.
name: facetasks

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?set it in .env}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?set it in .env}

x-s3-client: &s3-client
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1

x-build: &build
  context: ../..
  dockerfile: cluster/mlflow/Dockerfile

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that first creates the database answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      retries: 24

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # The master, volume server and filer ask for no key, so they stay on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.volumeSizeLimitMB=1024
      - -master.volumePreallocate=false
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *s3-keys  # without keys, SeaweedFS lets anyone in
    ports:
      - ${BIND_ADDRESS:-127.0.0.1}:8333:8333
    volumes:
      - s3:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      retries: 24

  create-bucket:
    build: *build
    environment: *s3-client
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if "facetasks" not in [bucket["Name"] for bucket in s3.list_buckets().get("Buckets", [])]:
            s3.create_bucket(Bucket="facetasks")
    depends_on:
      s3: {condition: service_healthy}

  mlflow:
    build: *build
    restart: unless-stopped
    command:
      - mlflow
      - server
      - --app-name=basic-auth
      - --host=0.0.0.0
      - --port=5000
      - --backend-store-uri=postgresql+psycopg://mlflow@postgres/mlflow
      - --artifacts-destination=s3://facetasks/mlflow
    environment:
      <<: *s3-client
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}  # keeps it out of the URI, and so out of `ps`
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_AUTH_ADMIN_PASSWORD:?set it in .env}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_FLASK_SERVER_SECRET_KEY:?set it in .env}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"  # sweeps use none of the server's background jobs
      # With no value, these are passed on only when .env sets them.
      MLFLOW_SERVER_ALLOWED_HOSTS:
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS:
    ports:
      - ${BIND_ADDRESS:-127.0.0.1}:5000:5000
    depends_on:
      postgres: {condition: service_healthy}
      create-bucket: {condition: service_completed_successfully}

volumes:
  postgres:
  s3:
