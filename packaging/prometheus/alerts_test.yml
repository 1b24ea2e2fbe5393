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
          - exp_labels: {severity: critical, instance: a, check: ecc, gpu: g5, device: g5, verdict: fail}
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
      # On b they could be hidden, so it has no count. On a, another GPU is denied to the monitor.
      - {series: 'gpuward_processes_complete{instance="a"}', values: 0x20}
    alert_rule_test:
      - alertname: GpuMemoryLeaked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, gpu: g0}
            exp_annotations: {summary: GPU g0 on a holds 45GiB with no process}

  - name: an idle job, but not one with a busy or unreadable GPU
    interval: 1m
    input_series:
      - {series: 'gpuward_gpu_info{instance="a", gpu="d0", device="d0"}', values: 1x70}
      - {series: 'gpuward_gpu_info{instance="a", gpu="d1", device="d1"}', values: 1x70}
      - {series: 'gpuward_gpu_info{instance="a", gpu="d2", device="d2"}', values: 1x70}
      - {series: 'gpuward_gpu_info{instance="a", gpu="d3", device="d3"}', values: 1x70}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d0"}', values: 0x70}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d1"}', values: 1x70}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d3"}', values: 0x30 1 0x39}
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d0", device="d0", slurm_job="1", user="u"}', values: 9x80}
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d0", device="d0", slurm_job="2", user="u"}', values: 9x80}
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d1", device="d1", slurm_job="2", user="u"}', values: 9x80}
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d2", device="d2", slurm_job="3", user="u"}', values: 9x80}
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d3", device="d3", slurm_job="4", user="u"}', values: 9x80}
    alert_rule_test:
      - {alertname: GpuJobIdle, eval_time: 55m, exp_alerts: []}
      - {alertname: GpuHeldIdle, eval_time: 55m, exp_alerts: []}
      - alertname: GpuJobIdle
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, slurm_job: "1", user: u}
            exp_annotations: {summary: 'Job 1 of u has left its GPUs on a idle'}
      - alertname: GpuHeldIdle
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, gpu: d0, slurm_job: "2"}
            exp_annotations: {summary: 'Job 2 holds GPU d0 of a with no load'}

  - name: a partition is idle by its own load, and not by its device's
    interval: 1m
    input_series:
      - {series: 'gpuward_gpu_info{instance="a", gpu="d0/0", device="d0"}', values: 1x70}
      - {series: 'gpuward_gpu_info{instance="a", gpu="d1/0", device="d1"}', values: 1x70}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d0"}', values: 0.8x70}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d1"}', values: 0.01x70}
      - {series: 'gpuward_gpu_partition_busy_ratio{instance="a", gpu="d0/0", device="d0"}', values: 0x70}
      - {series: 'gpuward_gpu_partition_busy_ratio{instance="a", gpu="d1/0", device="d1"}', values: 0.08x70}
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d0/0", device="d0", slurm_job="1", user="u"}', values: 9x80}
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d1/0", device="d1", slurm_job="2", user="u"}', values: 9x80}
    alert_rule_test:
      - alertname: GpuJobIdle
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, slurm_job: "1", user: u}
            exp_annotations: {summary: 'Job 1 of u has left its GPUs on a idle'}
      - {alertname: GpuHeldIdle, eval_time: 65m, exp_alerts: []}

  - name: pods and leases that hold a GPU with no load, where the scrape adds the monitor's own pod
    interval: 1m
    input_series:
      - {series: 'gpuward_build_info{instance="a", namespace="mon", pod="gpuward-x"}', values: 1x70}
      - {series: 'gpuward_gpu_info{instance="a", gpu="d0", device="d0", namespace="mon", pod="gpuward-x"}', values: 1x70}
      - {series: 'gpuward_gpu_info{instance="a", gpu="d1", device="d1", namespace="mon", pod="gpuward-x"}', values: 1x70}
      - {series: 'gpuward_gpu_info{instance="a", gpu="d2", device="d2", namespace="mon", pod="gpuward-x"}', values: 1x70}
      - {series: 'gpuward_gpu_info{instance="a", gpu="d3", device="d3", namespace="mon", pod="gpuward-x"}', values: 1x70}
      - {series: 'gpuward_gpu_info{instance="a", gpu="d4", device="d4", namespace="mon", pod="gpuward-x"}', values: 1x70}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d0", namespace="mon", pod="gpuward-x"}', values: 0x70}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d1", namespace="mon", pod="gpuward-x"}', values: 0x70}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d2", namespace="mon", pod="gpuward-x"}', values: 0x70}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d3", namespace="mon", pod="gpuward-x"}', values: 1x70}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d4", namespace="mon", pod="gpuward-x"}', values: 0x70}
      - {series: 'gpuward_pod_memory_bytes{instance="a", gpu="d0", namespace="n", pod="p", pod_uid="5e"}', values: 9x70}
      - {series: 'gpuward_pod_memory_bytes{instance="a", gpu="d1", namespace="mon", pod="gpuward-x", pod_uid="6f"}', values: 9x70}
      - {series: 'gpuward_pod_memory_bytes{instance="a", gpu="d3", namespace="n", pod="busy", pod_uid="7a"}', values: 9x70}
      - {series: 'gpuward_gpu_allocated_unused{instance="a", gpu="d2", source="lease", user="u", namespace="mon", pod="gpuward-x"}', values: 0x70}
      - {series: 'gpuward_gpu_allocated_unused{instance="a", gpu="d4", source="lease", user="v", namespace="mon", pod="gpuward-x"}', values: 1x70}
    alert_rule_test:
      - alertname: GpuHeldIdle
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, gpu: d0, namespace: "n", pod: p, pod_uid: 5e}
            exp_annotations: {summary: 'Pod n/p holds GPU d0 of a with no load'}
          - exp_labels: {severity: info, instance: a, gpu: d1, pod_uid: 6f}
            exp_annotations: {summary: 'Pod 6f holds GPU d1 of a with no load'}
          - exp_labels: {severity: info, instance: a, gpu: d2, user: u}
            exp_annotations: {summary: 'User u holds GPU d2 of a with no load'}
      - alertname: GpuAllocatedUnused
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, gpu: d4, source: lease, user: v}
            exp_annotations: {summary: 'User v has no process on GPU d4 of a'}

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
            exp_annotations: {summary: The monitor on b could not load its settings}
      - {alertname: GpuwardHistoryFailing, eval_time: 3m, exp_alerts: []}
      - alertname: GpuwardHistoryFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: The monitor on b cannot write its history}

  - name: a device's partitions make one alert, and a board that keeps failing has only its own
    interval: 1m
    input_series:
      - {series: 'gpuward_check_problem{instance="a", check="ecc", gpu="d0/0", verdict="fail"}', values: 1x20}
      - {series: 'gpuward_check_problem{instance="a", check="ecc", gpu="d0/1", verdict="fail"}', values: 1x20}
      - {series: 'gpuward_check_problem{instance="a", check="recurrence", gpu="d1/0", verdict="fail"}', values: 1x20}
      - {series: 'gpuward_check_problem{instance="a", check="recurrence", gpu="d1/1", verdict="fail"}', values: 1x20}
      - {series: 'gpuward_check_problem{instance="a", check="ecc", gpu="d1/0", verdict="fail"}', values: 1x20}
      - {series: 'gpuward_check_problem{instance="a", check="kernel-log", gpu="d1/0", verdict="warn"}', values: 1x20}
      - {series: 'gpuward_check_problem{instance="a", check="temperature", gpu="d1/0", verdict="fail"}', values: 1x20}
      - {series: 'gpuward_check_problem{instance="b", check="recurrence", verdict="warn"}', values: 1x20}
    alert_rule_test:
      - {alertname: GpuFaultRecurs, eval_time: 0m, exp_alerts: []}
      - alertname: GpuFaultRecurs
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, check: recurrence, gpu: d1, device: d1, verdict: fail}
            exp_annotations: {summary: 'GPU d1 on a keeps failing, and may need replacing'}
      - alertname: GpuCheckFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, check: ecc, gpu: d0, device: d0, verdict: fail}
            exp_annotations: {summary: 'ecc fails on a, GPU d0'}
          - exp_labels: {severity: critical, instance: a, check: temperature, gpu: d1, device: d1, verdict: fail}
            exp_annotations: {summary: 'temperature fails on a, GPU d1'}
      - alertname: GpuCheckWarns
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, check: recurrence, verdict: warn}
            exp_annotations: {summary: 'recurrence warns on b'}

  - name: a port that goes down, for hours and across a restart, but not its uncabled twin, a management port or an accepted one
    interval: 1m
    input_series:
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_0", port="1"}', values: 1x9 0x80 stale _x3 0x100}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="mlx5_0", device="d0"}', values: 1x200}
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_1", port="1"}', values: 0x200}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="mlx5_1", device="d0"}', values: 1x200}
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_2", port="1"}', values: 1x9 0x190}
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_3", port="1"}', values: 1x9 0x190}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="mlx5_3", device="d3"}', values: 1x200}
      - {series: 'gpuward_check_problem{instance="a", check="rdma", gpu="d0", verdict="fail"}', values: _x10 1x80 stale _x3 1x100}
      # This one's adapter is gone, so that only the check can tell of it.
      - {series: 'gpuward_check_problem{instance="a", check="rdma", gpu="d4", verdict="fail"}', values: 1x200}
    alert_rule_test:
      - {alertname: RdmaPortDown, eval_time: 9m, exp_alerts: []}
      - alertname: RdmaPortDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, adapter: mlx5_0, port: "1", trouble: down}
            exp_annotations: {summary: 'mlx5_0:1 on a is down, and was up before'}
      - alertname: RdmaPortDown
        eval_time: 190m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, adapter: mlx5_0, port: "1", trouble: down}
            exp_annotations: {summary: 'mlx5_0:1 on a is down, and was up before'}
      - alertname: GpuCheckFailed
        eval_time: 190m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, check: rdma, gpu: d4, device: d4, verdict: fail}
            exp_annotations: {summary: 'rdma fails on a, GPU d4'}

  - name: ports that flap, are slow or err have one alert each, and a cleared counter or another model has none
    interval: 1m
    input_series:
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_0", port="1"}', values: 1x200}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="mlx5_0", device="d0"}', values: 1x200}
      - {series: 'gpuward_port_rate_bytes_per_second{instance="a", adapter="mlx5_0", port="1"}', values: 25x200}
      - {series: 'gpuward_adapter_info{instance="a", adapter="mlx5_0", model="m", role="compute"}', values: 1x200}
      - {series: 'gpuward_port_errors_total{instance="a", adapter="mlx5_0", port="1", kind="link_downs"}', values: 0x5 1x195}
      - {series: 'gpuward_port_errors_total{instance="a", adapter="mlx5_0", port="1", kind="symbol_errors"}', values: 0+100x200}
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_1", port="1"}', values: 1x200}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="mlx5_1", device="d1"}', values: 1x200}
      - {series: 'gpuward_port_rate_bytes_per_second{instance="a", adapter="mlx5_1", port="1"}', values: 25x200}
      - {series: 'gpuward_adapter_info{instance="a", adapter="mlx5_1", model="m", role="compute"}', values: 1x200}
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_2", port="1"}', values: 1x200}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="mlx5_2", device="d2"}', values: 1x200}
      - {series: 'gpuward_port_rate_bytes_per_second{instance="a", adapter="mlx5_2", port="1"}', values: 50x200}
      - {series: 'gpuward_adapter_info{instance="a", adapter="mlx5_2", model="m", role="compute"}', values: 1x200}
      - {series: 'gpuward_port_errors_total{instance="a", adapter="mlx5_2", port="1", kind="symbol_errors"}', values: 0+100x200}
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_3", port="1"}', values: 1x200}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="mlx5_3", device="d3"}', values: 1x200}
      - {series: 'gpuward_port_rate_bytes_per_second{instance="a", adapter="mlx5_3", port="1"}', values: 50x200}
      - {series: 'gpuward_adapter_info{instance="a", adapter="mlx5_3", model="m", role="compute"}', values: 1x200}
      - {series: 'gpuward_port_errors_total{instance="a", adapter="mlx5_3", port="1", kind="link_downs"}', values: 9x5 0x195}
      - {series: 'gpuward_port_errors_total{instance="a", adapter="mlx5_3", port="1", kind="symbol_errors"}', values: 9000x5 0x195}
      - {series: 'gpuward_port_errors_total{instance="a", adapter="mlx5_3", port="1", kind="lost_packets"}', values: 0+10x200}
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_4", port="1"}', values: 1x200}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="mlx5_4", device="d1"}', values: 1x200}
      - {series: 'gpuward_port_rate_bytes_per_second{instance="a", adapter="mlx5_4", port="1"}', values: 12x200}
      - {series: 'gpuward_adapter_info{instance="a", adapter="mlx5_4", model="other", role="compute"}', values: 1x200}
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_5", port="1"}', values: 0x200}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="mlx5_5", device="d1"}', values: 1x200}
      - {series: 'gpuward_port_rate_bytes_per_second{instance="a", adapter="mlx5_5", port="1"}', values: 1x200}
      - {series: 'gpuward_adapter_info{instance="a", adapter="mlx5_5", model="m", role="compute"}', values: 1x200}
      # The check has accepted this one.
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_6", port="1"}', values: 1x200}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="mlx5_6", device="d6"}', values: 1x200}
      - {series: 'gpuward_port_rate_bytes_per_second{instance="a", adapter="mlx5_6", port="1"}', values: 50x200}
      - {series: 'gpuward_adapter_info{instance="a", adapter="mlx5_6", model="m", role="compute"}', values: 1x200}
      - {series: 'gpuward_port_errors_total{instance="a", adapter="mlx5_6", port="1", kind="link_downs"}', values: 0x5 1x195}
      - {series: 'gpuward_check_problem{instance="a", check="rdma", gpu="d0", verdict="warn"}', values: _x6 1x195}
      - {series: 'gpuward_check_problem{instance="a", check="rdma", gpu="d1", verdict="warn"}', values: _x6 1x195}
      - {series: 'gpuward_check_problem{instance="a", check="rdma", gpu="d2", verdict="warn"}', values: _x6 1x195}
      - {series: 'gpuward_check_problem{instance="a", check="rdma", gpu="d3", verdict="warn"}', values: _x6 1x195}
    alert_rule_test:
      - {alertname: RdmaPortFlapping, eval_time: 15m, exp_alerts: []}
      - {alertname: RdmaPortSlow, eval_time: 15m, exp_alerts: []}
      - {alertname: RdmaPortErrors, eval_time: 15m, exp_alerts: []}
      - alertname: RdmaPortFlapping
        eval_time: 190m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, adapter: mlx5_0, port: "1", trouble: flapping}
            exp_annotations: {summary: 'mlx5_0:1 on a went down within the last day'}
      - alertname: RdmaPortSlow
        eval_time: 190m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, adapter: mlx5_1, port: "1", trouble: slow}
            exp_annotations: {summary: 'mlx5_1:1 on a is slower than its twins'}
      - alertname: RdmaPortErrors
        eval_time: 190m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, adapter: mlx5_2, port: "1", trouble: errors}
            exp_annotations: {summary: 'mlx5_2:1 on a has too many errors'}
      - {alertname: RdmaPortDown, eval_time: 190m, exp_alerts: []}
      - alertname: GpuCheckWarns
        eval_time: 190m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, check: rdma, gpu: d3, device: d3, verdict: warn}
            exp_annotations: {summary: 'rdma warns on a, GPU d3'}

  - name: a flap that the site's policy fails is critical, and is told once
    interval: 1m
    input_series:
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_0", port="1"}', values: 1x30}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="mlx5_0", device="d0"}', values: 1x200}
      - {series: 'gpuward_port_errors_total{instance="a", adapter="mlx5_0", port="1", kind="link_downs"}', values: 0+1x30}
      - {series: 'gpuward_check_problem{instance="a", check="rdma", gpu="d0", verdict="fail"}', values: 1x30}
    alert_rule_test:
      - {alertname: RdmaPortFlapping, eval_time: 25m, exp_alerts: []}
      - alertname: GpuCheckFailed
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, check: rdma, gpu: d0, device: d0, verdict: fail}
            exp_annotations: {summary: 'rdma fails on a, GPU d0'}

  - name: GPUs that cannot be read, a lost GPU and a broken history have one alert each
    interval: 1m
    input_series:
      - {series: 'gpuward_gpus{instance="none"}', values: 8 0x20}
      - {series: 'gpuward_device_info{instance="none", device="d0"}', values: 1 stale}
      - {series: 'gpuward_check_problem{instance="none", check="gpu-count", verdict="unknown"}', values: 1x20}
      - {series: 'gpuward_node_verdict{instance="none", verdict="unknown"}', values: 1x20}
      - {series: 'gpuward_gpus_complete{instance="part"}', values: 0x20}
      - {series: 'gpuward_gpu_state{instance="denied", gpu="g0", state="denied"}', values: 1x20}
      - {series: 'gpuward_gpu_state{instance="denied", gpu="g1", state="denied"}', values: 1x20}
      - {series: 'gpuward_gpus_complete{instance="starting"}', values: 0x3 1x17}
      - {series: 'gpuward_gpus{instance="unchecked"}', values: 0x20}
      - {series: 'gpuward_gpu_state{instance="well", gpu="g0", state="denied"}', values: 0x20}
      - {series: 'gpuward_gpus_complete{instance="hung"}', values: 0x20}
      - {series: 'gpuward_check_problem{instance="hung", check="responsive", gpu="d0", verdict="fail"}', values: 1x20}
      - {series: 'gpuward_gpus{instance="lost"}', values: 8 7x20}
      - {series: 'gpuward_device_info{instance="lost", device="d0"}', values: 1 stale}
      - {series: 'gpuward_check_problem{instance="lost", check="gpu-count", verdict="fail"}', values: _ 1x5 stale}
      - {series: 'gpuward_history_working{instance="store"}', values: 0x20}
      - {series: 'gpuward_check_problem{instance="store", check="recurrence", verdict="unknown"}', values: 1x20}
      - {series: 'gpuward_node_verdict{instance="store", verdict="unknown"}', values: 1x20}
      - {series: 'gpuward_history_working{instance="both"}', values: 0x20}
      - {series: 'gpuward_check_problem{instance="both", check="ecc", gpu="d0", verdict="unknown"}', values: 1x20}
      - {series: 'gpuward_node_verdict{instance="both", verdict="unknown"}', values: 1x20}
    alert_rule_test:
      - {alertname: GpuwardCannotReadGpus, eval_time: 5m, exp_alerts: []}
      - alertname: GpuwardCannotReadGpus
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: none}
            exp_annotations: {summary: 'The monitor on none cannot read all its GPUs'}
          - exp_labels: {severity: warning, instance: part}
            exp_annotations: {summary: 'The monitor on part cannot read all its GPUs'}
          - exp_labels: {severity: warning, instance: denied}
            exp_annotations: {summary: 'The monitor on denied cannot read all its GPUs'}
      - {alertname: GpuDeviceVanished, eval_time: 16m, exp_alerts: []}
      - alertname: GpuHealthUnknown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: both, verdict: unknown}
            exp_annotations: {summary: 'A check on both cannot read what it needs'}

  - name: a job on several nodes that sends nothing over RDMA, but not one that does, is on one node or has no adapter
    interval: 1m
    input_series:
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d0", device="d0", slurm_job="1", user="u"}', values: 9x80}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d0"}', values: 1x80}
      - {series: 'gpuward_port_up{instance="a", adapter="m", port="1"}', values: 1x80}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="m", device="d0"}', values: 1x80}
      - {series: 'gpuward_port_sent_bytes_total{instance="a", adapter="m", port="1"}', values: 5+600x80}
      - {series: 'gpuward_job_memory_bytes{instance="b", gpu="d0", device="d0", slurm_job="1", user="u"}', values: 9x80}
      - {series: 'gpuward_device_busy_ratio{instance="b", device="d0"}', values: 1x80}
      - {series: 'gpuward_port_up{instance="b", adapter="m", port="1"}', values: 1x80}
      - {series: 'gpuward_adapter_serves{instance="b", adapter="m", device="d0"}', values: 1x80}
      - {series: 'gpuward_port_sent_bytes_total{instance="b", adapter="m", port="1"}', values: 900000000x30 0x50}
      - {series: 'gpuward_job_memory_bytes{instance="c", gpu="d0", device="d0", slurm_job="2", user="u"}', values: 9x80}
      - {series: 'gpuward_device_busy_ratio{instance="c", device="d0"}', values: 1x80}
      - {series: 'gpuward_port_up{instance="c", adapter="m", port="1"}', values: 1x80}
      - {series: 'gpuward_adapter_serves{instance="c", adapter="m", device="d0"}', values: 1x80}
      - {series: 'gpuward_port_sent_bytes_total{instance="c", adapter="m", port="1"}', values: 0+60000000000x80}
      - {series: 'gpuward_job_memory_bytes{instance="d", gpu="d0", device="d0", slurm_job="2", user="u"}', values: 9x80}
      - {series: 'gpuward_device_busy_ratio{instance="d", device="d0"}', values: 1x80}
      - {series: 'gpuward_port_up{instance="d", adapter="m", port="1"}', values: 1x80}
      - {series: 'gpuward_adapter_serves{instance="d", adapter="m", device="d0"}', values: 1x80}
      - {series: 'gpuward_port_sent_bytes_total{instance="d", adapter="m", port="1"}', values: 0x80}
      - {series: 'gpuward_job_memory_bytes{instance="e", gpu="d0", device="d0", slurm_job="3", user="u"}', values: 9x80}
      - {series: 'gpuward_device_busy_ratio{instance="e", device="d0"}', values: 1x80}
      - {series: 'gpuward_port_up{instance="e", adapter="m", port="1"}', values: 1x80}
      - {series: 'gpuward_adapter_serves{instance="e", adapter="m", device="d0"}', values: 1x80}
      - {series: 'gpuward_port_sent_bytes_total{instance="e", adapter="m", port="1"}', values: 0x80}
      - {series: 'gpuward_job_memory_bytes{instance="f", gpu="d0", device="d0", slurm_job="4", user="u"}', values: 9x80}
      - {series: 'gpuward_device_busy_ratio{instance="f", device="d0"}', values: 1x80}
      - {series: 'gpuward_job_memory_bytes{instance="g", gpu="d0", device="d0", slurm_job="4", user="u"}', values: 9x80}
      - {series: 'gpuward_device_busy_ratio{instance="g", device="d0"}', values: 1x80}
      - {series: 'gpuward_port_up{instance="g", adapter="m", port="1"}', values: 1x80}
      - {series: 'gpuward_adapter_serves{instance="g", adapter="m", device="d0"}', values: 1x80}
      - {series: 'gpuward_port_sent_bytes_total{instance="g", adapter="m", port="1"}', values: 0x80}
    alert_rule_test:
      - {alertname: GpuJobNotUsingRdma, eval_time: 55m, exp_alerts: []}
      - alertname: GpuJobNotUsingRdma
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: info, slurm_job: "1", user: u}
            exp_annotations: {summary: 'Job 1 of u is busy on 2 nodes, and sends nothing over RDMA'}

  - name: a job whose GPUs talk over PCIe, but not one that uses its links or whose GPUs work apart
    interval: 1m
    input_series:
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d0", device="d0", slurm_job="1", user="u"}', values: 9x80}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d0"}', values: 1x80}
      - {series: 'gpuward_device_links_up{instance="a", device="d0"}', values: 7x80}
      - {series: 'gpuward_device_link_sent_bytes_total{instance="a", device="d0"}', values: 7x80}
      - {series: 'gpuward_device_pcie_traffic_bytes_per_second{instance="a", device="d0"}', values: 20000000000x80}
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d1", device="d1", slurm_job="1", user="u"}', values: 9x80}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d1"}', values: 1x80}
      - {series: 'gpuward_device_links_up{instance="a", device="d1"}', values: 7x80}
      - {series: 'gpuward_device_link_sent_bytes_total{instance="a", device="d1"}', values: 7x80}
      - {series: 'gpuward_device_pcie_sent_bytes_per_second{instance="a", device="d1"}', values: 10000000000x80}
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d2", device="d2", slurm_job="2", user="u"}', values: 9x80}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d2"}', values: 1x80}
      - {series: 'gpuward_device_links_up{instance="a", device="d2"}', values: 7x80}
      - {series: 'gpuward_device_link_sent_bytes_total{instance="a", device="d2"}', values: 0+60000000000x80}
      - {series: 'gpuward_device_pcie_traffic_bytes_per_second{instance="a", device="d2"}', values: 20000000000x80}
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d3", device="d3", slurm_job="2", user="u"}', values: 9x80}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d3"}', values: 1x80}
      - {series: 'gpuward_device_links_up{instance="a", device="d3"}', values: 7x80}
      - {series: 'gpuward_device_link_sent_bytes_total{instance="a", device="d3"}', values: 0+60000000000x80}
      - {series: 'gpuward_device_pcie_traffic_bytes_per_second{instance="a", device="d3"}', values: 20000000000x80}
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d4", device="d4", slurm_job="3", user="u"}', values: 9x80}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d4"}', values: 1x80}
      - {series: 'gpuward_device_links_up{instance="a", device="d4"}', values: 7x80}
      - {series: 'gpuward_device_link_sent_bytes_total{instance="a", device="d4"}', values: 7x80}
      - {series: 'gpuward_device_pcie_traffic_bytes_per_second{instance="a", device="d4"}', values: 1000000000x80}
      - {series: 'gpuward_job_memory_bytes{instance="a", gpu="d5", device="d5", slurm_job="3", user="u"}', values: 9x80}
      - {series: 'gpuward_device_busy_ratio{instance="a", device="d5"}', values: 1x80}
      - {series: 'gpuward_device_links_up{instance="a", device="d5"}', values: 7x80}
      - {series: 'gpuward_device_link_sent_bytes_total{instance="a", device="d5"}', values: 7x80}
      - {series: 'gpuward_device_pcie_traffic_bytes_per_second{instance="a", device="d5"}', values: 1000000000x80}
    alert_rule_test:
      - {alertname: GpuJobNotUsingLinks, eval_time: 55m, exp_alerts: []}
      - alertname: GpuJobNotUsingLinks
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, slurm_job: "1", user: u}
            exp_annotations: {summary: 'Job 1 of u loads PCIe on 2 GPUs of a, and sends nothing over their links'}

  - name: a monitor's pod that is replaced, and is scraped twice for a while, breaks no join
    interval: 1m
    input_series:
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_0", port="1", pod="old"}', values: 1x10 stale}
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_0", port="1", pod="new"}', values: _x8 1x20}
      - {series: 'gpuward_port_rate_bytes_per_second{instance="a", adapter="mlx5_0", port="1", pod="old"}', values: 25x10 stale}
      - {series: 'gpuward_port_rate_bytes_per_second{instance="a", adapter="mlx5_0", port="1", pod="new"}', values: _x8 25x20}
      - {series: 'gpuward_adapter_info{instance="a", adapter="mlx5_0", model="m", role="compute", pod="old"}', values: 1x10 stale}
      - {series: 'gpuward_adapter_info{instance="a", adapter="mlx5_0", model="m", role="compute", pod="new"}', values: _x8 1x20}
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_1", port="1", pod="old"}', values: 1x10 stale}
      - {series: 'gpuward_port_up{instance="a", adapter="mlx5_1", port="1", pod="new"}', values: _x8 1x20}
      - {series: 'gpuward_port_rate_bytes_per_second{instance="a", adapter="mlx5_1", port="1", pod="old"}', values: 50x10 stale}
      - {series: 'gpuward_port_rate_bytes_per_second{instance="a", adapter="mlx5_1", port="1", pod="new"}', values: _x8 50x20}
      - {series: 'gpuward_adapter_info{instance="a", adapter="mlx5_1", model="m", role="compute", pod="old"}', values: 1x10 stale}
      - {series: 'gpuward_adapter_info{instance="a", adapter="mlx5_1", model="m", role="compute", pod="new"}', values: _x8 1x20}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="mlx5_0", device="d0", pod="old"}', values: 1x10 stale}
      - {series: 'gpuward_adapter_serves{instance="a", adapter="mlx5_0", device="d0", pod="new"}', values: _x8 1x20}
      - {series: 'gpuward_check_problem{instance="a", check="rdma", gpu="d0", verdict="warn", pod="old"}', values: 1x10 stale}
      - {series: 'gpuward_check_problem{instance="a", check="rdma", gpu="d0", verdict="warn", pod="new"}', values: _x8 1x20}
      - {series: 'gpuward_device_info{instance="a", device="d0", pod="old"}', values: 1x10 stale}
      - {series: 'gpuward_device_info{instance="a", device="d0", pod="new"}', values: _x8 1x20}
      - {series: 'gpuward_gpus{instance="a", pod="old"}', values: 1x10 stale}
      - {series: 'gpuward_gpus{instance="a", pod="new"}', values: _x8 1x20}
      - {series: 'up{job="monitoring/gpuward", instance="a"}', values: 1x7 0x2 1x20}
      - {series: 'up{job="monitoring/gpuward", instance="b"}', values: 0x20}
    alert_rule_test:
      - alertname: RdmaPortSlow
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, adapter: mlx5_0, port: "1", trouble: slow}
            exp_annotations: {summary: 'mlx5_0:1 on a is slower than its twins'}
      - {alertname: GpuCheckWarns, eval_time: 25m, exp_alerts: []}
      - {alertname: GpuDeviceVanished, eval_time: 16m, exp_alerts: []}
      - alertname: GpuwardDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: monitoring/gpuward, instance: b}
            exp_annotations: {summary: 'The monitor on b does not answer'}

  - name: a healthy node, whose monitor restarts
    interval: 1m
    input_series:
      - {series: 'up{job="gpuward", instance="a"}', values: 1x30 0x2 1x40}
      - {series: 'gpuward_gpus{instance="a"}', values: 1x30 stale _x2 1x40}
      - {series: 'gpuward_device_info{instance="a", device="d0"}', values: 1x30 stale _x2 1x40}
      - {series: 'gpuward_gpu_memory_unattributed_bytes{instance="a", gpu="d0"}', values: 300000000x30 stale _x2 300000000x40}
      - {series: 'gpuward_gpu_processes{instance="a", gpu="d0"}', values: 0x30 stale _x2 0x40}
      - {series: 'gpuward_processes_complete{instance="a"}', values: 1x30 stale _x2 1x40}
      - {series: 'gpuward_sample_age_seconds{instance="a"}', values: 9x30 stale _x2 9x40}
      - {series: 'gpuward_sample_interval_seconds{instance="a"}', values: 10x30 stale _x2 10x40}
      - {series: 'gpuward_config_loaded{instance="a"}', values: 1x30 stale _x2 1x40}
      - {series: 'gpuward_sink_dropped_total{instance="a", sink="stdout"}', values: 4x30 stale _x2 0x40}
    alert_rule_test:
      - {alertname: GpuCheckFailed, eval_time: 36m, exp_alerts: []}
      - {alertname: GpuHealthUnknown, eval_time: 36m, exp_alerts: []}
      - {alertname: GpuDeviceVanished, eval_time: 36m, exp_alerts: []}
      - {alertname: GpuMemoryLeaked, eval_time: 36m, exp_alerts: []}
      - {alertname: GpuwardDown, eval_time: 36m, exp_alerts: []}
      - {alertname: GpuwardStale, eval_time: 36m, exp_alerts: []}
      - {alertname: GpuwardSinkDropping, eval_time: 36m, exp_alerts: []}
      - {alertname: GpuwardConfigRejected, eval_time: 36m, exp_alerts: []}
