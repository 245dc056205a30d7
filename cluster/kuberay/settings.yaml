# The defaults of the scripts in workflows/. Pods read them when they start.
# Keys and passwords go in the Secret facetasks-credentials: see docs/deploy.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: facetasks-settings
data:
  FACETASKS_SPACE: gaze
  FACETASKS_DATA: s3://CHANGE-ME/data/MPIIFaceGaze
  FACETASKS_STORAGE: s3://CHANGE-ME/runs
  FACETASKS_MAX_NODES: "8"  # these three repeat the worker group, which Ray does not tell a job
  FACETASKS_NODE_CPUS: "6"
  FACETASKS_NODE_GPUS: "1"
  MLFLOW_TRACKING_URI: http://CHANGE-ME:5000
  AWS_DEFAULT_REGION: us-east-1
  # For an S3 that is not Amazon's:
  # AWS_ENDPOINT_URL: http://CHANGE-ME:8333
