# A job for KubeRay 1.6 or later, in the image of clusters/Dockerfile. The run's folder outlives it, on the volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: evoray-runs
spec:
  accessModes: [ReadWriteOnce]       # block storage, since the journal does not work on a network file system
  resources: {requests: {storage: 50Gi}}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: evoray
spec:
  entrypoint: python /checkout/clusters/submit.py mopo ray.gpus=2 --out /runs/first
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions: {mode: token}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray
              image: CHANGE-ME-IMAGE
              envFrom: [{secretRef: {name: evoray-keys, optional: true}}]
              resources: &resources
                requests: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 1}
                limits: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 1}
              volumeMounts: [{name: runs, mountPath: /runs}]
          volumes: [{name: runs, persistentVolumeClaim: {claimName: evoray-runs}}]
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 7
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray
                image: CHANGE-ME-IMAGE
                resources: *resources
