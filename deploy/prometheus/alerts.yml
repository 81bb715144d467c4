# Alert rules for Odraz. Give each cluster a job of its own, with "odraz" in its name, and scrape every node.
# Test a change with: promtool test rules alerts.test.yml
groups:
  - name: odraz-mirrors
    rules:
      - alert: OdrazMirrorNotReady
        expr: max by (job, mirror) (odraz_mirror_verdict{verdict="not-ready"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Mirror {{ $labels.mirror }} is not ready for a failover, or for a switchover back."
          action: "Run `odraz mirror check {{ $labels.mirror }}`, which says what to type for each finding."

      - alert: OdrazMirrorAtRisk
        expr: max by (job, mirror) (odraz_mirror_verdict{verdict="at-risk"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A failover of mirror {{ $labels.mirror }}, or a switchover back, would work, with risks."
          action: "Run `odraz mirror check {{ $labels.mirror }}`, and mend or accept each warning."

      - alert: OdrazMirrorVerdictMissing
        expr: max by (job, mirror) (odraz_mirror_topics) unless on (job, mirror) odraz_mirror_verdict
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No node can say in time whether mirror {{ $labels.mirror }} is ready."
          action: "Run `odraz mirror check {{ $labels.mirror }}`."

      # An unknown lag has no sample, so no threshold on the lag would ever fire for it.
      - alert: OdrazMirrorLagUnknown
        expr: |
          sum by (job, mirror) (max by (job, mirror, state) (odraz_mirror_partitions{state=~"LOG_ALIGNMENT|EPOCH_FENCING|ULE_RECOVERY|MIRRORING"}))
          - (
            count by (job, mirror) (max by (job, mirror, topic, partition) (odraz_mirror_lag_records))
            or max by (job, mirror) (odraz_mirror_partitions) * 0
          ) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The lag of {{ $value }} partition(s) of mirror {{ $labels.mirror }} is unknown."
          action: "Run `odraz mirror describe {{ $labels.mirror }}` for the cause."

      # A paused or stopped partition has no contact either.
      - alert: OdrazMirrorSourceSilent
        expr: |
          min by (job, mirror) (odraz_mirror_last_contact_seconds) > 60
          and on (job, mirror) odraz_mirror_partitions{state=~"LOG_ALIGNMENT|EPOCH_FENCING|ULE_RECOVERY|MIRRORING"} > 0
        labels: {severity: critical}
        annotations:
          summary: "The source of mirror {{ $labels.mirror }} has not answered for over a minute."
          action: "Run `odraz mirror describe {{ $labels.mirror }}`. If the source is lost, see what `odraz mirror failover {{ $labels.mirror }} --all --dry-run` would cost."

      - alert: OdrazMirrorLagHigh
        expr: max by (job, mirror) (odraz_mirror_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Mirror {{ $labels.mirror }} is more than a minute behind."
          action: "Run `odraz mirror describe {{ $labels.mirror }}`, and look at the link, the disks and the throttle."

      - alert: OdrazMirrorThrottleTooLow
        expr: |
          sum by (job, mirror) (rate(odraz_mirror_throttled_seconds_total[5m])) > 0.5
          and sum by (job, mirror) (deriv(odraz_mirror_lag_bytes[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Mirror {{ $labels.mirror }} waits for its throttle, and falls further behind."
          action: "Raise the rate with `odraz mirror alter {{ $labels.mirror }} --set mirror.replication.throttled.rate=BYTES`, or the brokers' with kafka-configs.sh."

      - alert: OdrazMirrorPartitionsFailed
        expr: max by (job, mirror) (odraz_mirror_partitions{state="FAILED"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partition(s) of mirror {{ $labels.mirror }} have failed, and are not tried again."
          action: "Run `odraz mirror describe {{ $labels.mirror }} --failed`, remove the cause, then run `odraz mirror recover {{ $labels.mirror }} --all`."

      - alert: OdrazMirrorPartitionsPaused
        expr: max by (job, mirror) (odraz_mirror_partitions{state="PAUSED"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partition(s) of mirror {{ $labels.mirror }} have been paused for an hour."
          action: "Run `odraz mirror resume {{ $labels.mirror }} --all` before the source deletes what they lack."

      - alert: OdrazMirrorSyncStale
        expr: |
          max by (job, mirror, sync) (odraz_mirror_sync_error{sync!~"write-back-.*"} == 1 or odraz_mirror_sync_age_seconds{sync!~"write-back-.*"} > 300)
          and on (job, mirror) odraz_mirror_partitions{state=~"LOG_ALIGNMENT|EPOCH_FENCING|ULE_RECOVERY|MIRRORING"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The sync of {{ $labels.sync }} of mirror {{ $labels.mirror }} fails or is old."
          action: "Run `odraz mirror describe {{ $labels.mirror }}` for the cause."

      # A standby that was down may record its loss before its first scrape, so no earlier sample counts as 0.
      - alert: OdrazMirrorOffsetsNeverCopied
        expr: |
          sum by (job, mirror) (
            max by (job, mirror, topic, partition) (odraz_mirror_skipped_offsets)
            - max by (job, mirror, topic, partition) (
              max_over_time(odraz_mirror_skipped_offsets[1d] offset 1h) or odraz_mirror_skipped_offsets * 0
            )
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: "Mirror {{ $labels.mirror }} has lost {{ $value }} offset(s) in the last hour, which will never be copied."
          action: "Run `odraz mirror describe {{ $labels.mirror }}` for the ranges, and give the source a longer retention or the mirror a higher rate."

      - alert: OdrazMirrorWritesRefused
        expr: sum by (job, mirror, topic) (increase(odraz_mirror_refused_writes_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Clients write to {{ $labels.topic }}, which is read-only while mirror {{ $labels.mirror }} copies it."
          action: "The node's log names them. Point them at the source, or run `odraz mirror failover {{ $labels.mirror }} --topics {{ $labels.topic }}`."

      - alert: OdrazMirrorOutOfSync
        expr: count by (job, mirror) (odraz_mirror_in_sync == 0) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The source does not wait for {{ $value }} partition(s) of synchronous mirror {{ $labels.mirror }}."
          action: "Run `odraz mirror describe {{ $labels.mirror }}` for the reason."

      - alert: OdrazTooFewInSyncMirrors
        expr: count by (job, topic) (odraz_partition_insync_mirrors < odraz_partition_min_insync_mirrors) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }} refuses acks=all writes, as too few of its mirrors are in sync."
          action: "Run `odraz cluster status`, which says what to type next."

      - alert: OdrazSwitchoverStuck
        expr: max by (job, mirror) (odraz_mirror_switchover_running) == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "A switchover of mirror {{ $labels.mirror }} has not ended, and its source may be fenced."
          action: "Run `odraz mirror describe {{ $labels.mirror }}` for what it waits for."

  - name: odraz-write-back
    rules:
      - alert: OdrazWriteBackFailed
        expr: max by (job, mirror) (odraz_write_back_partitions{state="WRITE_BACK_FAILED"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "Write-back of {{ $value }} partition(s) of mirror {{ $labels.mirror }} has failed, and is not tried again."
          action: "Run `odraz mirror check {{ $labels.mirror }}` for the cause, and for the command that starts it again."

      - alert: OdrazWriteBackBlocked
        expr: count by (job, mirror) (max by (job, mirror, topic, partition) (odraz_write_back_blocked) == 1) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Kafka refuses the write-back of {{ $value }} partition(s) of mirror {{ $labels.mirror }}."
          action: "Run `odraz mirror describe {{ $labels.mirror }}` for the cause, and remove it at Kafka. Write-back then goes on by itself."

      # A Kafka that is lost or silent leaves no sample of the lag.
      - alert: OdrazWriteBackLagUnknown
        expr: |
          max by (job, mirror) (odraz_write_back_partitions{state="WRITING_BACK"})
          - (
            count by (job, mirror) (max by (job, mirror, topic, partition) (odraz_write_back_lag_records))
            or max by (job, mirror) (odraz_write_back_partitions) * 0
          ) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Kafka confirms no write-back of {{ $value }} partition(s) of mirror {{ $labels.mirror }}, so its lag is unknown."
          action: "Run `odraz mirror describe {{ $labels.mirror }}` for the cause."

      - alert: OdrazWriteBackLagHigh
        expr: max by (job, mirror) (odraz_write_back_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The write-back of mirror {{ $labels.mirror }} is more than a minute behind."
          action: "Run `odraz mirror describe {{ $labels.mirror }}`, and look at the link, at Kafka, and for a transaction that stays open here."

      - alert: OdrazWriteBackPreparing
        expr: max by (job, mirror) (odraz_write_back_partitions{state="WRITE_BACK_PREPARING"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Write-back of {{ $value }} partition(s) of mirror {{ $labels.mirror }} has not begun after half an hour."
          action: "Run `odraz mirror describe {{ $labels.mirror }}` for what keeps their topics from being made at Kafka."

      - alert: OdrazWriteBackSyncStale
        expr: max by (job, mirror, sync) (odraz_mirror_sync_error{sync=~"write-back-.*"} == 1 or odraz_mirror_sync_age_seconds{sync=~"write-back-.*"} > 300)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The sync {{ $labels.sync }} of mirror {{ $labels.mirror }} fails or is old."
          action: "Run `odraz mirror describe {{ $labels.mirror }}` for the cause."

  - name: odraz-nodes
    rules:
      - alert: OdrazNodeDown
        expr: up{job=~".*odraz.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Node {{ $labels.instance }} cannot be scraped."
          action: "Run `odraz cluster status -b HOST:PORT` against another node, and read the log of this one."

      - alert: OdrazMetricsAbsent
        expr: absent(odraz_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No Odraz node is being scraped, so no other alert can fire."
          action: "Run `curl HOST:8092/metrics` from where Prometheus runs. A node listens on loopback unless --http says otherwise."

      - alert: OdrazNodeNotReady
        expr: odraz_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.instance }} runs, but is not ready for clients."
          action: "Run `curl {{ $labels.instance }}/readyz` for the reason."

      - alert: OdrazQuorumHasNoLeader
        expr: max by (job) (odraz_cluster_quorum_has_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The metadata quorum of {{ $labels.job }} has no leader, so no failover can begin."
          action: "Run `odraz cluster status`, which says what to type next."

      - alert: OdrazPartitionsLeaderless
        expr: max by (job) (odraz_cluster_leaderless_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partition(s) of {{ $labels.job }} have no leader."
          action: "Run `odraz cluster status`, which says what to type next."

      - alert: OdrazPartitionsBelowMinIsr
        expr: max by (job) (odraz_cluster_below_min_isr_partitions) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partition(s) of {{ $labels.job }} have fewer in-sync replicas than min.insync.replicas."
          action: "Run `odraz cluster status`, which says what to type next."

      - alert: OdrazPartitionsUnderReplicated
        expr: max by (job) (odraz_cluster_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partition(s) of {{ $labels.job }} have a replica out of sync."
          action: "Run `odraz cluster status`, which says what to type next."

      - alert: OdrazDataFolderFailed
        expr: odraz_failed_log_dirs > 0
        labels: {severity: critical}
        annotations:
          summary: "A data folder of node {{ $labels.instance }} has failed."
          action: "The node's log names it. Repair or replace its disk, restart the node, then run `odraz cluster status`."

      - alert: OdrazDamageFound
        expr: increase(odraz_damage_found_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.instance }} has found damaged batches on its disk."
          action: "It fetches them again by itself. Look for `damage_found` in its log, and check that disk."

      - alert: OdrazDamageStays
        expr: odraz_damaged_replicas > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Node {{ $labels.instance }} cannot repair a damaged log."
          action: "Its log says which, and why. Bring back the replicas that `odraz cluster status` shows as missing, or the mirror's source."

      - alert: OdrazDiskLow
        expr: odraz_disk_free_bytes / odraz_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dir }} on node {{ $labels.instance }} has less than a tenth free."
          action: "Grow the disk, shorten a retention, or move partitions with kafka-reassign-partitions.sh. `kafka-log-dirs.sh --describe` shows their sizes."

      - alert: OdrazDiskFillingUp
        expr: |
          odraz_disk_free_bytes / odraz_disk_size_bytes < 0.4
          and predict_linear(odraz_disk_free_bytes[1h], 6 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dir }} on node {{ $labels.instance }} will be full within six hours."
          action: "Grow the disk, shorten a retention, or move partitions with kafka-reassign-partitions.sh. `kafka-log-dirs.sh --describe` shows their sizes."

      - alert: OdrazFilesNearLimit
        expr: process_open_fds / process_max_fds > 0.8 and on (job, instance) odraz_build_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.instance }} has used most of its limit on open files."
          action: "Raise LimitNOFILE with `systemctl edit odraz`, or `ulimit -n`, and restart the node."
