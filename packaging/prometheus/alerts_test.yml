# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: verdicts
    interval: 1m
    input_series:
      - {series: 'gpuward_check_problem{instance="a", check="ecc", gpu="g5", verdict="fail"}', values: 1x20}
      - {series: 'gpuward_check_problem{instance="a", check="firmware", verdict="warn"}', values: 1x20}
      - {series: 'gpuward_node_verdict{instance="a", verdict="unknown"}', values: 0x20}
      - {series: 'gpuward_node_verdict{instance="b", verdict="unknown"}', values: 1x20}
    alert_rule_test:
      - alertname: GpuCheckFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, check: ecc, gpu: g5, verdict: fail}
            exp_annotations: {summary: 'ecc fails on a, GPU g5'}
      - {alertname: GpuCheckWarns, eval_time: 5m, exp_alerts: []}
      - alertname: GpuCheckWarns
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, check: firmware, verdict: warn}
            exp_annotations: {summary: firmware warns on a}
      - alertname: GpuHealthUnknown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, verdict: unknown}
            exp_annotations: {summary: A check on b cannot read what it needs}

  - name: a device that vanishes, but not one that is partitioned anew or whose monitor stops
    interval: 1m
    input_series:
      - {series: 'gpuward_gpus{instance="a"}', values: 2x5 8x15}
      - {series: 'gpuward_device_info{instance="a", device="d0"}', values: 1x5 stale}
      - {series: 'gpuward_device_info{instance="a", device="d1", compute_partition="SPX"}', values: 1x5 stale}
      - {series: 'gpuward_device_info{instance="a", device="d1", compute_partition="CPX"}', values: _x6 1x15}
      - {series: 'gpuward_gpus{instance="b"}', values: 1x5 stale}
      - {series: 'gpuward_device_info{instance="b", device="d0"}', values: 1x5 stale}
    alert_rule_test:
      - alertname: GpuDeviceVanished
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: d0}
            exp_annotations: {summary: Device d0 is gone from a}

  - name: memory that nobody holds, unless processes could be hidden
    interval: 1m
    input_series:
      - {series: 'gpuward_gpu_memory_unattributed_bytes{instance="a", gpu="g0"}', values: 48318382080x20}
      - {series: 'gpuward_gpu_memory_unattributed_bytes{instance="a", gpu="g1"}', values: 297795584x20}
      - {series: 'gpuward_gpu_memory_unattributed_bytes{instance="b", gpu="g0"}', values: 48318382080x20}
      - {series: 'gpuward_gpu_processes{instance="a", gpu="g0"}', values: 0x20}
      - {series: 'gpuward_gpu_processes{instance="a", gpu="g1"}', values: 0x20}
      - {series: 'gpuward_gpu_processes{instance="b", gpu="g0"}', values: 0x20}
      - {series: 'gpuward_processes_complete{instance="a"}', values: 1x20}
      - {series: 'gpuward_processes_complete{instance="b"}', values: 0x20}
    alert_rule_test:
      - alertname: GpuMemoryLeaked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, gpu: g0}
            exp_annotations: {summary: GPU g0 on a holds 45GiB with no process}

  - name: an idle job, but not one with a busy or unreadable GPU
    interval: 1m
    input_series:
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d0"}', values: 0x70}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d1"}', values: 1x70}
      - {series: 'gpuward_job_memory_bytes{instance="a", device="d0", slurm_job="1", user="u"}', values: 9x70}
      - {series: 'gpuward_job_memory_bytes{instance="a", device="d0", slurm_job="2", user="u"}', values: 9x70}
      - {series: 'gpuward_job_memory_bytes{instance="a", device="d1", slurm_job="2", user="u"}', values: 9x70}
      - {series: 'gpuward_job_memory_bytes{instance="a", device="d2", slurm_job="3", user="u"}', values: 9x70}
    alert_rule_test:
      - alertname: GpuJobIdle
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, slurm_job: "1", user: u}
            exp_annotations: {summary: Job 1 of u has left its GPUs on a idle}

  - name: a GPU that is allocated and unused for an hour, but not one that is used now and then
    interval: 1m
    input_series:
      - {series: 'gpuward_gpu_allocated_unused{instance="a", gpu="g0", slurm_job="1"}', values: 1x70}
      - {series: 'gpuward_gpu_allocated_unused{instance="a", gpu="g1", slurm_job="1"}', values: 0x70}
      - {series: 'gpuward_gpu_allocated_unused{instance="a", gpu="g2", slurm_job="1"}', values: 1x30 0 1x39}
      - {series: 'gpuward_gpu_allocated_unused{instance="a", gpu="g3", namespace="n", pod="p"}', values: 1x70}
      - {series: 'gpuward_gpu_allocated_unused{instance="a", gpu="g4", pod_uid="6f"}', values: 1x70}
      - {series: 'gpuward_gpu_allocated_unused{instance="a", gpu="g5", user="u"}', values: 1x70}
    alert_rule_test:
      - {alertname: GpuAllocatedUnused, eval_time: 55m, exp_alerts: []}
      - alertname: GpuAllocatedUnused
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, gpu: g0, slurm_job: "1"}
            exp_annotations: {summary: Job 1 has no process on GPU g0 of a}
          - exp_labels: {severity: info, instance: a, gpu: g3, namespace: "n", pod: p}
            exp_annotations: {summary: Pod n/p has no process on GPU g3 of a}
          - exp_labels: {severity: info, instance: a, gpu: g4, pod_uid: 6f}
            exp_annotations: {summary: Pod 6f has no process on GPU g4 of a}
          - exp_labels: {severity: info, instance: a, gpu: g5, user: u}
            exp_annotations: {summary: User u has no process on GPU g5 of a}

  - name: the monitor itself
    interval: 1m
    input_series:
      - {series: 'up{job="gpuward", instance="a"}', values: 0x10}
      - {series: 'up{job="gpuward", instance="b"}', values: 1x10}
      - {series: 'gpuward_sample_interval_seconds{instance="b"}', values: 10x10}
      - {series: 'gpuward_sample_age_seconds{instance="b"}', values: 0+60x10}
      - {series: 'gpuward_sample_interval_seconds{instance="file"}', values: 10x10}
      - {series: 'gpuward_sample_timestamp_seconds{instance="file"}', values: 0x10}
      - {series: 'gpuward_sample_interval_seconds{instance="well"}', values: 10x10}
      - {series: 'gpuward_sample_age_seconds{instance="well"}', values: 5x10}
      - {series: 'gpuward_sample_timestamp_seconds{instance="well"}', values: 0+60x10}
      - {series: 'gpuward_sink_dropped_total{instance="b", sink="otlp-logs"}', values: 0+1x10}
      - {series: 'gpuward_sink_dropped_total{instance="b", sink="stdout"}', values: 3x10}
      - {series: 'gpuward_config_loaded{instance="b"}', values: 0x10}
      - {series: 'gpuward_history_working{instance="b"}', values: 0x10}
      - {series: 'gpuward_history_working{instance="well"}', values: 1 0x2 1x7}
    alert_rule_test:
      - alertname: GpuwardDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: gpuward, instance: a}
            exp_annotations: {summary: The monitor on a does not answer}
      - alertname: GpuwardStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: The monitor on b has no recent sample}
          - exp_labels: {severity: warning, instance: file}
            exp_annotations: {summary: The monitor on file has no recent sample}
      - alertname: GpuwardSinkDropping
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, sink: otlp-logs}
            exp_annotations: {summary: The sink otlp-logs on b is losing data}
      - alertname: GpuwardConfigRejected
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: The monitor on b could not reload its settings}
      - {alertname: GpuwardHistoryFailing, eval_time: 3m, exp_alerts: []}
      - alertname: GpuwardHistoryFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: The monitor on b cannot write its history}
