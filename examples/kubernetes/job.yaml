# A test job that shares a node's AMD GPUs with others like it. Change the image, the command and the cache.
apiVersion: batch/v1
kind: Job
metadata:
  name: gpu-tests
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: tests
          image: your-ci-image
          command: [sh, -c, gpushard bazel test //... && gpushard cache explain --max-waste 20%]
          env:
            # The default cache is on the pod's disk, which is lost with the pod.
            - name: GPUSHARD_CACHE
              value: grpc://your-cache:9092
            - name: GPUSHARD_LEASE_DIR
              value: /leases/gpushard
          securityContext:
            # Without a device plugin, only a privileged container may open the node's devices.
            privileged: true
          volumeMounts:
            - name: leases
              mountPath: /leases
      volumes:
        # gpushard makes its folder inside, with a mode that lets every user in.
        - name: leases
          hostPath:
            path: /dev/shm
            type: Directory
