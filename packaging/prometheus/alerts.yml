# Limits live in each node's config.toml, so most of these follow the checks' verdicts.
# A node is known by the label instance. Each group's records come before the alerts that use them.
groups:
  - name: gpuward-gpus
    rules:
      - record: gpuward:device_problem
        # The partitions of a device share its faults, so they make one series, whose gpu is the device.
        expr: |
          label_replace(
            max without (gpu) (label_replace(gpuward_check_problem, "device", "$1", "gpu", "([^/]*).*")),
            "gpu", "$1", "device", "(.*)")
      - record: gpuward:port_suspect
        # Only the rdma check knows which ports count and what was acknowledged, so its verdict says where to look.
        expr: |
          group by (instance, adapter, port) (gpuward_port_up == 1) and on (instance, adapter) (
            gpuward_adapter_serves and on (instance, device) gpuward:device_problem{check="rdma", verdict="warn"})
      - record: gpuward:port_rate_by_model
        expr: |
          max by (instance, adapter, port) (gpuward_port_rate_bytes_per_second and gpuward_port_up == 1)
          * on (instance, adapter) group_left (model) topk by (instance, adapter) (1, gpuward_adapter_info{role="compute"})
      - record: gpuward:port_went_down
        # Few ports have this series, so a day of it is cheap to read.
        expr: group by (instance, adapter, port) (increase(gpuward_port_errors_total{kind="link_downs"}[10m]) > 0)
      - record: gpuward:port_trouble
        # A port gets the first trouble that fits. This record remembers that a port was up, which one without a cable
        # never was. The limits on errors are the check's defaults.
        expr: |
          label_replace(
            group by (instance, adapter, port) (gpuward_port_up == 0)
            and on (instance, adapter) (
              gpuward_adapter_serves and on (instance, device) gpuward:device_problem{check="rdma", verdict="fail"})
            and on (instance, adapter, port) (
              max_over_time(gpuward_port_up[1h]) == 1 or max_over_time(gpuward:port_trouble{trouble="down"}[1h])),
            "trouble", "down", "", "")
          or on (instance, adapter, port) label_replace(
            gpuward:port_suspect and on (instance, adapter, port) max_over_time(gpuward:port_went_down[1d]),
            "trouble", "flapping", "", "")
          or on (instance, adapter, port) label_replace(
            gpuward:port_suspect and on (instance, adapter, port) gpuward:port_rate_by_model
              < on (instance, model) group_left quantile by (instance, model) (0.5, gpuward:port_rate_by_model),
            "trouble", "slow", "", "")
          or on (instance, adapter, port) label_replace(
            gpuward:port_suspect and on (instance, adapter, port) (
              increase(gpuward_port_errors_total{kind=~"integrity_errors|buffer_overruns"}[1h]) > 0
              or increase(gpuward_port_errors_total{kind="link_recoveries"}[1h]) > 5
              or increase(gpuward_port_errors_total{kind=~"symbol_errors|receive_errors"}[1h]) > 120
              or increase(gpuward_port_errors_total{kind=~"lost_packets|timeouts"}[1h]) > 1000),
            "trouble", "errors", "", "")
      - record: gpuward:other_problem
        # What is left when the alerts for ports and for boards that keep failing have taken theirs.
        expr: |
          gpuward:device_problem
          unless gpuward:device_problem{check="recurrence", verdict="fail"}
          unless (gpuward:device_problem{check=~"ecc|kernel-log"}
            and on (instance, device) gpuward:device_problem{check="recurrence", verdict="fail"})
          unless (gpuward:device_problem{check="rdma", verdict="fail"} and on (instance, device) (
            gpuward_adapter_serves and on (instance, adapter) gpuward:port_trouble{trouble="down"}))
          unless (gpuward:device_problem{check="rdma", verdict="warn"} and on (instance, device) (
            gpuward_adapter_serves and on (instance, adapter) gpuward:port_trouble))
      - record: gpuward:node_unreadable
        # A GPU that hangs or has no driver fails a check instead.
        expr: |
          group by (instance) (
            gpuward_gpus_complete == 0
            or gpuward_gpu_state{state="denied"} == 1
            or gpuward_gpus == 0 and on (instance) gpuward_check_problem{check="gpu-count"})
          unless on (instance) gpuward_check_problem{check=~"gpu-count|responsive", verdict="fail"}
      - alert: GpuCheckFailed
        expr: gpuward:other_problem{verdict="fail"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.check }} fails on {{ $labels.instance }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}'
      - alert: GpuCheckWarns
        expr: gpuward:other_problem{verdict="warn"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.check }} warns on {{ $labels.instance }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}'
      - alert: GpuFaultRecurs
        expr: gpuward:device_problem{check="recurrence", verdict="fail"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'GPU {{ $labels.gpu }} on {{ $labels.instance }} keeps failing, and may need replacing'
      - alert: GpuHealthUnknown
        # Two checks need the history, whose failure has its own alert.
        expr: |
          gpuward_node_verdict{verdict="unknown"} == 1
          unless on (instance) gpuward:node_unreadable
          unless on (instance) (gpuward_history_working == 0
            unless on (instance) gpuward_check_problem{check!~"recurrence|rdma", verdict="unknown"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'A check on {{ $labels.instance }} cannot read what it needs'
      - alert: GpuwardCannotReadGpus
        expr: gpuward:node_unreadable
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The monitor on {{ $labels.instance }} cannot read all its GPUs'
      - alert: GpuDeviceVanished
        # By device, so that a change of partitions is no alarm. It is for a loss that no other alert has told of.
        expr: |
          (group by (instance, device) (max_over_time(gpuward_device_info[1h]))
            unless group by (instance, device) (gpuward_device_info))
          and on (instance) gpuward_gpus
          unless on (instance) gpuward:node_unreadable
          unless on (instance) max_over_time(gpuward_check_problem{check="gpu-count", verdict="fail"}[1h])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Device {{ $labels.device }} is gone from {{ $labels.instance }}'
      - alert: GpuMemoryLeaked
        expr: |
          gpuward_gpu_memory_unattributed_bytes > 2 * 1024 ^ 3
          and gpuward_gpu_processes == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'GPU {{ $labels.gpu }} on {{ $labels.instance }} holds {{ $value | humanize1024 }}B with no process'
      - alert: RdmaPortDown
        expr: gpuward:port_trouble{trouble="down"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.adapter }}:{{ $labels.port }} on {{ $labels.instance }} is down, and was up before'
      - alert: RdmaPortFlapping
        expr: gpuward:port_trouble{trouble="flapping"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.adapter }}:{{ $labels.port }} on {{ $labels.instance }} went down within the last day'
      - alert: RdmaPortSlow
        expr: gpuward:port_trouble{trouble="slow"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.adapter }}:{{ $labels.port }} on {{ $labels.instance }} is slower than its twins'
      - alert: RdmaPortErrors
        expr: gpuward:port_trouble{trouble="errors"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.adapter }}:{{ $labels.port }} on {{ $labels.instance }} has too many errors'
  - name: gpuward-use
    rules:
      - record: gpuward:gpu_idle
        # A partition's own load counts where there is one. A GPU whose load is unknown is not idle.
        expr: |
          group by (instance, gpu) (
            gpuward_gpu_partition_busy_ratio < 0.02
            or (gpuward_gpu_info and on (instance, device) gpuward_device_busy_ratio < 0.02)
              unless on (instance, gpu) gpuward_gpu_partition_busy_ratio)
      - record: gpuward:job_idle
        expr: |
          group by (instance, slurm_job, user) (gpuward_job_memory_bytes > 0)
          unless on (instance, slurm_job) (gpuward_job_memory_bytes unless on (instance, gpu) gpuward:gpu_idle)
      - record: gpuward:job_device_busy
        expr: |
          group by (job, instance, device, slurm_job, user) (
            gpuward_job_memory_bytes > 0 and on (instance, device) gpuward_device_busy_ratio > 0.5)
      - alert: GpuJobIdle
        expr: gpuward:job_idle
        for: 1h
        labels: {severity: info}
        annotations:
          summary: 'Job {{ $labels.slurm_job }} of {{ $labels.user }} has left its GPUs on {{ $labels.instance }} idle'
      - alert: GpuHeldIdle
        # A job that leaves all its GPUs idle has the alert above.
        expr: |
          (group by (instance, gpu, slurm_job) (
              gpuward_job_memory_bytes > 0 unless on (instance, slurm_job) gpuward:job_idle)
            or (group by (instance, gpu, namespace, pod, pod_uid) (
                gpuward_pod_memory_bytes > 0 unless on (instance, namespace, pod) gpuward_build_info)
              or on (instance, gpu, pod_uid) group by (instance, gpu, pod_uid) (gpuward_pod_memory_bytes > 0)
              or group by (instance, gpu, user) (gpuward_gpu_allocated_unused{source="lease", pod_uid=""} == 0))
              unless on (instance, gpu) gpuward_job_memory_bytes)
          and on (instance, gpu) gpuward:gpu_idle
        for: 1h
        labels: {severity: info}
        annotations:
          summary: >-
            {{ if $labels.slurm_job }}Job {{ $labels.slurm_job }}{{ else if $labels.pod }}Pod
            {{ $labels.namespace }}/{{ $labels.pod }}{{ else if $labels.pod_uid }}Pod
            {{ $labels.pod_uid }}{{ else }}User {{ $labels.user }}{{ end }} holds GPU
            {{ $labels.gpu }} of {{ $labels.instance }} with no load
      - alert: GpuAllocatedUnused
        # An hour leaves time to pull an image or prepare data. On Kubernetes a series that names no pod can get the
        # name of the monitor's own, which is taken off here and above.
        expr: |
          gpuward_gpu_allocated_unused == 1 unless on (instance, namespace, pod) gpuward_build_info
          or max without (namespace, pod) (
            gpuward_gpu_allocated_unused == 1 and on (instance, namespace, pod) gpuward_build_info)
        for: 1h
        labels: {severity: info}
        annotations:
          summary: >-
            {{ if $labels.slurm_job }}Job {{ $labels.slurm_job }}{{ else if $labels.pod }}Pod
            {{ $labels.namespace }}/{{ $labels.pod }}{{ else if $labels.pod_uid }}Pod
            {{ $labels.pod_uid }}{{ else }}User {{ $labels.user }}{{ end }} has no process on GPU
            {{ $labels.gpu }} of {{ $labels.instance }}
      - alert: GpuJobNotUsingRdma
        # Every one of the job's nodes must have a port up, and be silent on all. NCCL falls back to TCP like this.
        expr: |
          count by (job, slurm_job, user) (group without (device) (gpuward:job_device_busy)) > 1
          unless on (job, slurm_job) (gpuward_job_memory_bytes unless on (instance) (
            sum by (instance) (rate(gpuward_port_sent_bytes_total[10m]) and gpuward_port_up == 1
              and on (instance, adapter) gpuward_adapter_serves) < 1e4))
        for: 1h
        labels: {severity: info}
        annotations:
          summary: 'Job {{ $labels.slurm_job }} of {{ $labels.user }} is busy on {{ $value }} nodes, and sends nothing over RDMA'
      - alert: GpuJobNotUsingLinks
        # Copies between GPUs go through the host like this when peer access is off.
        expr: |
          count by (instance, slurm_job, user) (
            gpuward:job_device_busy
            and on (instance, device) gpuward_device_links_up > 0
            and on (instance, device) rate(gpuward_device_link_sent_bytes_total[10m]) < 1e6
            and on (instance, device) (
              avg_over_time(gpuward_device_pcie_traffic_bytes_per_second[10m]) > 5e9
              or avg_over_time(gpuward_device_pcie_sent_bytes_per_second[10m]) > 2.5e9)) > 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: >-
            Job {{ $labels.slurm_job }} of {{ $labels.user }} loads PCIe on {{ $value }} GPUs of {{ $labels.instance }},
            and sends nothing over their links
  - name: gpuward-monitor
    rules:
      - alert: GpuwardDown
        # A PodMonitor with no jobLabel puts its namespace before its name.
        expr: up{job=~"(.+/)?gpuward"} == 0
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
          summary: 'The monitor on {{ $labels.instance }} could not load its settings'
      - alert: GpuwardHistoryFailing
        expr: gpuward_history_working == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The monitor on {{ $labels.instance }} cannot write its history'
