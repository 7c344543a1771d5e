# Creates the RayJob every night. Two that overlap do no harm.
#   kubectl create configmap screening-rayjob --from-file=infra/kuberay/rayjob.yaml
#   kubectl apply -f infra/kuberay/nightly.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: screening
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/screening
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: screening-schedule
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: screening-schedule
rules:
  - apiGroups: [ray.io]
    resources: [rayjobs]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: screening-schedule
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: screening-schedule
subjects:
  - kind: ServiceAccount
    name: screening-schedule
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: screening
spec:
  schedule: "0 1 * * *"
  timeZone: Etc/UTC
  jobTemplate:
    spec:
      backoffLimit: 3
      template:
        spec:
          serviceAccountName: screening-schedule
          restartPolicy: Never
          containers:
            - name: create
              image: rancher/kubectl:v1.33.0
              args: [create, --filename, /job/rayjob.yaml]
              volumeMounts:
                - {name: job, mountPath: /job}
          volumes:
            - name: job
              configMap:
                name: screening-rayjob
