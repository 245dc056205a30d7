FROM python:3.14-slim-bookworm

# constraints.txt pins the rest, so that the server and its clients are the same release.
COPY constraints.txt /src/
RUN pip install --no-cache-dir --constraint /src/constraints.txt \
    'mlflow[auth]' boto3 'psycopg[binary]==3.3.11' 'Flask-WTF==1.3.0'
COPY cluster/mlflow/auth.ini /etc/mlflow/

RUN useradd --create-home --uid 1000 mlflow
USER 1000
WORKDIR /home/mlflow
ENV MLFLOW_AUTH_CONFIG_PATH=/etc/mlflow/auth.ini \
    MLFLOW_DISABLE_TELEMETRY=true
