# One sweep, on a cluster that lasts as long as it does.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: facetasks-sweep
spec:
  entrypoint: workflows/lopo_sweep.py
  backoffLimit: 2  # a retry gets a new cluster, and resumes from the records
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600  # time to read the logs
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token  # KubeRay generates the token, in a Secret named after the cluster
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300  # a new worker must pull the image and download the store
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"  # no fits here: the driver needs these cores to prepare data
      template:
        metadata:
          annotations:  # moving the head would end the job
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
            karpenter.sh/do-not-disrupt: "true"
        spec:
          nodeSelector:
            karpenter.sh/capacity-type: on-demand  # docs/deploy.md has other providers' labels
          securityContext: {runAsNonRoot: true, fsGroup: 1000}
          containers:
            - name: ray-head
              image: CHANGE-ME/facetasks
              envFrom:
                - configMapRef: {name: facetasks-settings}
                - secretRef: {name: facetasks-credentials}
              resources:
                requests: {cpu: "4", memory: 16Gi, ephemeral-storage: 100Gi}
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: cache, mountPath: /home/ray/.cache}
          volumes:
            - {name: cache, emptyDir: {}}
    workerGroupSpecs:
      - groupName: gpu-spot
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            nodeSelector:
              karpenter.sh/capacity-type: spot
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            securityContext: {runAsNonRoot: true, fsGroup: 1000}
            containers:
              - name: ray-worker
                image: CHANGE-ME/facetasks
                envFrom:
                  - configMapRef: {name: facetasks-settings}
                  - secretRef: {name: facetasks-credentials}
                resources:
                  requests: {cpu: "6", memory: 24Gi, nvidia.com/gpu: 1, ephemeral-storage: 50Gi}
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: 1}
                volumeMounts:
                  - {name: cache, mountPath: /home/ray/.cache}
            volumes:
              - {name: cache, emptyDir: {}}
