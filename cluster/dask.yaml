# Dask settings for bgs. The launchers and the image apply them. For a cluster that you start yourself,
# copy this file into ~/.config/dask/ or /etc/dask/ on every machine.
distributed:
  nanny:
    pre-spawn-environ:
      # At Dask's 64 KiB, each freed frame goes back to the system and is faulted in again: NumPy code
      # with 4 MB temporaries ran 5 times slower. Neither threshold helps without the other.
      MALLOC_TRIM_THRESHOLD_: 268435456
      MALLOC_MMAP_THRESHOLD_: 33554432
      # Every core already has a task.
      OMP_NUM_THREADS: 1
      MKL_NUM_THREADS: 1
      OPENBLAS_NUM_THREADS: 1

  scheduler:
    # The parts of a window start out with the worker that fitted it, and spread by being stolen.
    work-stealing-interval: 200ms
    # Tasks are pinned to the worker that holds their state, so copies of it would be no use.
    active-memory-manager:
      start: false
    # Pinned tasks wait this long for a machine that has vanished without closing its connections.
    worker-ttl: 2 minutes

  worker:
    # Models stay on the workers as memory that Dask calls unmanaged. Spilling cannot free it, and a
    # paused worker would never run the tasks that do. The driver plans for 80% of the limit less 500 MB.
    # A worker that still outgrows it is restarted, and its work is redone from the last checkpoint.
    memory:
      target: false
      spill: false
      pause: false
      terminate: 0.95
    profile:
      enabled: false
