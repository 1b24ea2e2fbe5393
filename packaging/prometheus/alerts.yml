# Limits live in each node's config.toml, so most of these follow the checks' verdicts.
groups:
  - name: gpuward-gpus
    rules:
      - alert: GpuCheckFailed
        expr: gpuward_check_problem{verdict="fail"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.check }} fails on {{ $labels.instance }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}'
      - alert: GpuCheckWarns
        expr: gpuward_check_problem{verdict="warn"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.check }} warns on {{ $labels.instance }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}'
      - alert: GpuHealthUnknown
        expr: gpuward_node_verdict{verdict="unknown"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'A check on {{ $labels.instance }} cannot read what it needs'
      - alert: GpuDeviceVanished
        # By device, so that a change of partitions is no alarm; and only while the monitor has a sample.
        expr: |
          (group by (instance, device) (max_over_time(gpuward_device_info[1h]))
            unless group by (instance, device) (gpuward_device_info))
          and on (instance) gpuward_gpus
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Device {{ $labels.device }} is gone from {{ $labels.instance }}'
      - alert: GpuMemoryLeaked
        expr: |
          gpuward_gpu_memory_unattributed_bytes > 2 * 1024 ^ 3
          and gpuward_gpu_processes == 0
          and on (instance) gpuward_processes_complete == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'GPU {{ $labels.gpu }} on {{ $labels.instance }} holds {{ $value | humanize1024 }}B with no process'
      - alert: GpuJobIdle
        expr: |
          group by (instance, slurm_job, user) (gpuward_job_memory_bytes > 0)
          unless on (instance, slurm_job) (
            gpuward_job_memory_bytes unless on (instance, device) gpuward_device_busy_ratio < 0.02)
        for: 1h
        labels: {severity: info}
        annotations:
          summary: 'Job {{ $labels.slurm_job }} of {{ $labels.user }} has left its GPUs on {{ $labels.instance }} idle'
      - alert: GpuAllocatedUnused
        # An hour leaves time to pull an image or prepare data.
        expr: gpuward_gpu_allocated_unused == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: >-
            {{ if $labels.slurm_job }}Job {{ $labels.slurm_job }}{{ else if $labels.pod }}Pod
            {{ $labels.namespace }}/{{ $labels.pod }}{{ else if $labels.pod_uid }}Pod
            {{ $labels.pod_uid }}{{ else }}User {{ $labels.user }}{{ end }} has no process on GPU
            {{ $labels.gpu }} of {{ $labels.instance }}
  - name: gpuward-monitor
    rules:
      - alert: GpuwardDown
        expr: up{job="gpuward"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The monitor on {{ $labels.instance }} does not answer'
      - alert: GpuwardStale
        # The timestamp serves the textfile, which has no age.
        expr: |
          gpuward_sample_age_seconds > 3 * gpuward_sample_interval_seconds + 60
          or (time() - gpuward_sample_timestamp_seconds > 3 * gpuward_sample_interval_seconds + 300)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'The monitor on {{ $labels.instance }} has no recent sample'
      - alert: GpuwardSinkDropping
        expr: increase(gpuward_sink_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'The sink {{ $labels.sink }} on {{ $labels.instance }} is losing data'
      - alert: GpuwardConfigRejected
        expr: gpuward_config_loaded == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The monitor on {{ $labels.instance }} could not reload its settings'
      - alert: GpuwardHistoryFailing
        expr: gpuward_history_working == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The monitor on {{ $labels.instance }} cannot write its history'
