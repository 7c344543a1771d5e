# One run on a cluster of its own, which is deleted afterwards.
# Set the two S3 locations and the images. The service account gives the pods their AWS role.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  generateName: screening-
spec:
  # --cpus and --gpus say how far the autoscaler should grow the cluster. A night with nothing
  # new starts no worker. With --cpus 40 the CPU group feeds the GPU too.
  entrypoint: >-
    python /opt/screening/jobs/screen_archive.py
    s3://example-clinic/photographs s3://example-clinic/results
    --cpus 16 --gpus 1
  backoffLimit: 2 # A second attempt resumes where the first stopped.
  activeDeadlineSeconds: 79200
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token # Ray does not start without one. This takes KubeRay 1.5.1 or later.
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # The head lists, plans and commits.
      template:
        spec:
          serviceAccountName: screening
          restartPolicy: Never
          containers:
            - name: head
              image: screening:cpu
              # Or a pod that lands on a GPU's node would see it, and Ray would count it.
              env: &no-gpu [{name: NVIDIA_VISIBLE_DEVICES, value: void}]
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 3
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: screening
            restartPolicy: Never
            containers:
              - name: worker
                image: screening:cpu
                env: *no-gpu
                resources:
                  requests: {cpu: "8", memory: 16Gi}
                  limits: {cpu: "8", memory: 16Gi}
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: screening
            restartPolicy: Never
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: screening:cuda
                resources:
                  requests: {cpu: "16", memory: 48Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "16", memory: 48Gi, nvidia.com/gpu: "1"}
