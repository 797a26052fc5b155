# For the Dask operator. Change both `image` lines to where you pushed the image, and make the three
# Secrets first: see docs/clusters.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: bgs
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: scheduler
          image: bgs-worker:local
          args:
            - dask
            - scheduler
            - --protocol=tls
            - --port=8786
            - --tls-ca-file=/tls/ca.pem
            - --tls-cert=/tls/scheduler.pem
            - --tls-key=/tls/scheduler.key
            - --dashboard-address=127.0.0.1:8787 # it shows footage and has no login: use kubectl port-forward
          env:
            - {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
          envFrom:
            - secretRef: {name: bgs-s3} # for the drivers of submitted jobs, and the dashboard page
          ports:
            - {name: tcp-comm, containerPort: 8786}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: bgs-scheduler-tls, defaultMode: 0440}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: bgs
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}

  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: worker
          image: bgs-worker:local
          args:
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=4 # keep these two in step with `resources`
            - --memory-limit=7.5GiB
            - --tls-ca-file=/tls/ca.pem
            - --tls-cert=/tls/worker.pem
            - --tls-key=/tls/worker.key
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          env:
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://bgs-scheduler:8786"} # the operator's is tcp://
            - {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
          envFrom:
            - secretRef: {name: bgs-s3}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: bgs-worker-tls, defaultMode: 0440}
