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
  MLFLOW_TRACKING_URI: http://CHANGE-ME:5000
  AWS_DEFAULT_REGION: us-east-1
  # For an S3 that is not Amazon's:
  # AWS_ENDPOINT_URL: http://CHANGE-ME:8333
