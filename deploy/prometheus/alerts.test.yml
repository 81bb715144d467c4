# Each alert is looked at just before it fires, and when it does. Samples are a minute apart.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: OdrazMirrorNotReady
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_verdict{job="odraz",instance="a",mirror="dr",verdict="not-ready"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: OdrazMirrorNotReady, eval_time: 14m, exp_alerts: []}
      - alertname: OdrazMirrorNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, mirror: dr}
            exp_annotations:
              summary: "Mirror dr is not ready for a failover, or for a switchover back."
              action: "Run `odraz mirror check dr`, which says what to type for each finding."

  - name: OdrazMirrorAtRisk
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_verdict{job="odraz",instance="a",mirror="dr",verdict="at-risk"}', values: 1x90}
    alert_rule_test:
      - {alertname: OdrazMirrorAtRisk, eval_time: 59m, exp_alerts: []}
      - alertname: OdrazMirrorAtRisk
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, mirror: dr}
            exp_annotations:
              summary: "A failover of mirror dr, or a switchover back, would work, with risks."
              action: "Run `odraz mirror check dr`, and mend or accept each warning."

  - name: OdrazMirrorVerdictMissing
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_topics{job="odraz",instance="a",mirror="dr"}', values: 1x30}
      - {series: 'odraz_mirror_verdict{job="odraz",instance="a",mirror="dr",verdict="ready"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: OdrazMirrorVerdictMissing, eval_time: 14m, exp_alerts: []}
      - alertname: OdrazMirrorVerdictMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, mirror: dr}
            exp_annotations:
              summary: "No node can say in time whether mirror dr is ready."
              action: "Run `odraz mirror check dr`."

  - name: OdrazMirrorLagUnknown
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_partitions{job="odraz",instance="a",mirror="dr",state="MIRRORING"}', values: 2x90}
      - {series: 'odraz_mirror_lag_records{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 0x30}
      - {series: 'odraz_mirror_lag_records{job="odraz",instance="a",mirror="dr",topic="t",partition="1"}', values: 0x4 stale}
    alert_rule_test:
      - {alertname: OdrazMirrorLagUnknown, eval_time: 6m, exp_alerts: []}
      - alertname: OdrazMirrorLagUnknown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, mirror: dr}
            exp_annotations:
              summary: "The lag of 1 partition(s) of mirror dr is unknown."
              action: "Run `odraz mirror describe dr` for the cause."

  - name: OdrazMirrorSourceSilent
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_partitions{job="odraz",instance="a",mirror="dr",state="MIRRORING"}', values: 2x90}
      - {series: 'odraz_mirror_last_contact_seconds{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 0x5 30+60x10}
      - {series: 'odraz_mirror_last_contact_seconds{job="odraz",instance="a",mirror="dr",topic="t",partition="1"}', values: 900+60x20}
    alert_rule_test:
      - {alertname: OdrazMirrorSourceSilent, eval_time: 6m, exp_alerts: []}
      - alertname: OdrazMirrorSourceSilent
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, mirror: dr}
            exp_annotations:
              summary: "The source of mirror dr has not answered for over a minute."
              action: "Run `odraz mirror describe dr`. If the source is lost, see what `odraz mirror failover dr --all --dry-run` would cost."

  - name: OdrazMirrorLagHigh
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_lag_seconds{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 0x20}
      - {series: 'odraz_mirror_lag_seconds{job="odraz",instance="a",mirror="dr",topic="t",partition="1"}', values: 0+50x20}
    alert_rule_test:
      - {alertname: OdrazMirrorLagHigh, eval_time: 6m, exp_alerts: []}
      - alertname: OdrazMirrorLagHigh
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, mirror: dr}
            exp_annotations:
              summary: "Mirror dr is more than a minute behind."
              action: "Run `odraz mirror describe dr`, and look at the link, the disks and the throttle."

  - name: OdrazMirrorThrottleTooLow
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_throttled_seconds_total{job="odraz",instance="a",mirror="dr"}', values: 0+55x40}
      - {series: 'odraz_mirror_lag_bytes{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 1000+1000x40}
    alert_rule_test:
      - {alertname: OdrazMirrorThrottleTooLow, eval_time: 15m, exp_alerts: []}
      - alertname: OdrazMirrorThrottleTooLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, mirror: dr}
            exp_annotations:
              summary: "Mirror dr waits for its throttle, and falls further behind."
              action: "Raise the rate with `odraz mirror alter dr --set mirror.replication.throttled.rate=BYTES`, or the brokers' with kafka-configs.sh."

  - name: OdrazMirrorPartitionsFailed
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_partitions{job="odraz",instance="a",mirror="dr",state="FAILED"}', values: 0x4 3x10}
      - {series: 'odraz_mirror_partitions{job="odraz",instance="b",mirror="dr",state="FAILED"}', values: 0x4 3x10}
    alert_rule_test:
      - {alertname: OdrazMirrorPartitionsFailed, eval_time: 4m, exp_alerts: []}
      - alertname: OdrazMirrorPartitionsFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, mirror: dr}
            exp_annotations:
              summary: "3 partition(s) of mirror dr have failed, and are not tried again."
              action: "Run `odraz mirror describe dr --failed`, remove the cause, then run `odraz mirror recover dr --all`."

  - name: OdrazMirrorPartitionsPaused
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_partitions{job="odraz",instance="a",mirror="dr",state="PAUSED"}', values: 2x90}
    alert_rule_test:
      - {alertname: OdrazMirrorPartitionsPaused, eval_time: 59m, exp_alerts: []}
      - alertname: OdrazMirrorPartitionsPaused
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, mirror: dr}
            exp_annotations:
              summary: "2 partition(s) of mirror dr have been paused for an hour."
              action: "Run `odraz mirror resume dr --all` before the source deletes what they lack."

  - name: OdrazMirrorSyncStale
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_partitions{job="odraz",instance="a",mirror="dr",state="MIRRORING"}', values: 2x90}
      - {series: 'odraz_mirror_sync_error{job="odraz",instance="a",mirror="dr",sync="groups"}', values: 0x30}
      - {series: 'odraz_mirror_sync_age_seconds{job="odraz",instance="a",mirror="dr",sync="groups"}', values: 1+60x30}
    alert_rule_test:
      - {alertname: OdrazMirrorSyncStale, eval_time: 9m, exp_alerts: []}
      - alertname: OdrazMirrorSyncStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, mirror: dr, sync: groups}
            exp_annotations:
              summary: "The sync of groups of mirror dr fails or is old."
              action: "Run `odraz mirror describe dr` for the cause."

  - name: OdrazMirrorOffsetsNeverCopied
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_skipped_offsets{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 7x69 107x20}
    alert_rule_test:
      - {alertname: OdrazMirrorOffsetsNeverCopied, eval_time: 69m, exp_alerts: []}
      - alertname: OdrazMirrorOffsetsNeverCopied
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, mirror: dr}
            exp_annotations:
              summary: "Mirror dr has lost 100 offset(s) in the last hour, which will never be copied."
              action: "Run `odraz mirror describe dr` for the ranges, and give the source a longer retention or the mirror a higher rate."

  - name: OdrazMirrorWritesRefused
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_refused_writes_total{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 0x9 4x10}
    alert_rule_test:
      - {alertname: OdrazMirrorWritesRefused, eval_time: 9m, exp_alerts: []}
      - alertname: OdrazMirrorWritesRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, mirror: dr, topic: t}
            exp_annotations:
              summary: "Clients write to t, which is read-only while mirror dr copies it."
              action: "The node's log names them. Point them at the source, or run `odraz mirror failover dr --topics t`."

  - name: OdrazMirrorOutOfSync
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_in_sync{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 1x20}
      - {series: 'odraz_mirror_in_sync{job="odraz",instance="a",mirror="dr",topic="t",partition="1"}', values: 1 0x20}
    alert_rule_test:
      - {alertname: OdrazMirrorOutOfSync, eval_time: 5m, exp_alerts: []}
      - alertname: OdrazMirrorOutOfSync
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, mirror: dr}
            exp_annotations:
              summary: "The source does not wait for 1 partition(s) of synchronous mirror dr."
              action: "Run `odraz mirror describe dr` for the reason."

  - name: OdrazTooFewInSyncMirrors
    interval: 1m
    input_series:
      - {series: 'odraz_partition_insync_mirrors{job="odraz",instance="a",topic="t",partition="0"}', values: 1x4 0x10}
      - {series: 'odraz_partition_min_insync_mirrors{job="odraz",instance="a",topic="t",partition="0"}', values: 1x20}
    alert_rule_test:
      - {alertname: OdrazTooFewInSyncMirrors, eval_time: 5m, exp_alerts: []}
      - alertname: OdrazTooFewInSyncMirrors
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, topic: t}
            exp_annotations:
              summary: "t refuses acks=all writes, as too few of its mirrors are in sync."
              action: "Run `odraz cluster status`, which says what to type next."

  - name: OdrazSwitchoverStuck
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_switchover_running{job="odraz",instance="a",mirror="dr"}', values: 1x20}
    alert_rule_test:
      - {alertname: OdrazSwitchoverStuck, eval_time: 14m, exp_alerts: []}
      - alertname: OdrazSwitchoverStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, mirror: dr}
            exp_annotations:
              summary: "A switchover of mirror dr has not ended, and its source may be fenced."
              action: "Run `odraz mirror describe dr` for what it waits for."

  - name: OdrazWriteBackFailed
    interval: 1m
    input_series:
      - {series: 'odraz_write_back_partitions{job="odraz",instance="a",mirror="dr",state="WRITE_BACK_FAILED"}', values: 0x4 3x10}
      - {series: 'odraz_write_back_partitions{job="odraz",instance="b",mirror="dr",state="WRITE_BACK_FAILED"}', values: 0x4 3x10}
    alert_rule_test:
      - {alertname: OdrazWriteBackFailed, eval_time: 4m, exp_alerts: []}
      - alertname: OdrazWriteBackFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, mirror: dr}
            exp_annotations:
              summary: "Write-back of 3 partition(s) of mirror dr has failed, and is not tried again."
              action: "Run `odraz mirror check dr` for the cause, and for the command that starts it again."

  - name: OdrazWriteBackBlocked
    interval: 1m
    input_series:
      - {series: 'odraz_write_back_blocked{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 0x20}
      - {series: 'odraz_write_back_blocked{job="odraz",instance="a",mirror="dr",topic="t",partition="1"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: OdrazWriteBackBlocked, eval_time: 6m, exp_alerts: []}
      - alertname: OdrazWriteBackBlocked
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, mirror: dr}
            exp_annotations:
              summary: "Kafka refuses the write-back of 1 partition(s) of mirror dr."
              action: "Run `odraz mirror describe dr` for the cause, and remove it at Kafka. Write-back then goes on by itself."

  - name: OdrazWriteBackLagUnknown
    interval: 1m
    input_series:
      - {series: 'odraz_write_back_partitions{job="odraz",instance="a",mirror="dr",state="WRITING_BACK"}', values: 2x30}
      - {series: 'odraz_write_back_lag_records{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 0x4 stale}
      - {series: 'odraz_write_back_lag_records{job="odraz",instance="a",mirror="dr",topic="t",partition="1"}', values: 0x4 stale}
    alert_rule_test:
      - {alertname: OdrazWriteBackLagUnknown, eval_time: 6m, exp_alerts: []}
      - alertname: OdrazWriteBackLagUnknown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, mirror: dr}
            exp_annotations:
              summary: "Kafka confirms no write-back of 2 partition(s) of mirror dr, so its lag is unknown."
              action: "Run `odraz mirror describe dr` for the cause."

  - name: OdrazWriteBackLagHigh
    interval: 1m
    input_series:
      - {series: 'odraz_write_back_lag_seconds{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 0x20}
      - {series: 'odraz_write_back_lag_seconds{job="odraz",instance="a",mirror="dr",topic="t",partition="1"}', values: 0+50x20}
    alert_rule_test:
      - {alertname: OdrazWriteBackLagHigh, eval_time: 6m, exp_alerts: []}
      - alertname: OdrazWriteBackLagHigh
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, mirror: dr}
            exp_annotations:
              summary: "The write-back of mirror dr is more than a minute behind."
              action: "Run `odraz mirror describe dr`, and look at the link, at Kafka, and for a transaction that stays open here."

  - name: OdrazWriteBackPreparing
    interval: 1m
    input_series:
      - {series: 'odraz_write_back_partitions{job="odraz",instance="a",mirror="dr",state="WRITE_BACK_PREPARING"}', values: 2x40}
    alert_rule_test:
      - {alertname: OdrazWriteBackPreparing, eval_time: 29m, exp_alerts: []}
      - alertname: OdrazWriteBackPreparing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, mirror: dr}
            exp_annotations:
              summary: "Write-back of 2 partition(s) of mirror dr has not begun after half an hour."
              action: "Run `odraz mirror describe dr` for what keeps their topics from being made at Kafka."

  - name: OdrazWriteBackSyncStale
    interval: 1m
    input_series:
      - {series: 'odraz_mirror_sync_error{job="odraz",instance="a",mirror="dr",sync="write-back-groups"}', values: 0x4 1x30}
      - {series: 'odraz_mirror_sync_error{job="odraz",instance="a",mirror="dr",sync="groups"}', values: 1x40}
    alert_rule_test:
      - {alertname: OdrazWriteBackSyncStale, eval_time: 9m, exp_alerts: []}
      - alertname: OdrazWriteBackSyncStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, mirror: dr, sync: write-back-groups}
            exp_annotations:
              summary: "The sync write-back-groups of mirror dr fails or is old."
              action: "Run `odraz mirror describe dr` for the cause."

  - name: OdrazNodeDown
    interval: 1m
    input_series:
      - {series: 'up{job="odraz",instance="a"}', values: 1x4 0x10}
      - {series: 'up{job="other",instance="x"}', values: 0x20}
    alert_rule_test:
      - {alertname: OdrazNodeDown, eval_time: 6m, exp_alerts: []}
      - alertname: OdrazNodeDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, instance: a}
            exp_annotations:
              summary: "Node a cannot be scraped."
              action: "Run `odraz cluster status -b HOST:PORT` against another node, and read the log of this one."

  - name: OdrazMetricsAbsent
    interval: 1m
    input_series:
      - {series: 'odraz_build_info{job="odraz",instance="a"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: OdrazMetricsAbsent, eval_time: 9m, exp_alerts: []}
      - alertname: OdrazMetricsAbsent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No Odraz node is being scraped, so no other alert can fire."
              action: "Run `curl HOST:8092/metrics` from where Prometheus runs. A node listens on loopback unless --http says otherwise."

  - name: OdrazNodeNotReady
    interval: 1m
    input_series:
      - {series: 'odraz_ready{job="odraz",instance="a"}', values: 0x20}
    alert_rule_test:
      - {alertname: OdrazNodeNotReady, eval_time: 4m, exp_alerts: []}
      - alertname: OdrazNodeNotReady
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, instance: a}
            exp_annotations:
              summary: "Node a runs, but is not ready for clients."
              action: "Run `curl a/readyz` for the reason."

  - name: OdrazQuorumHasNoLeader
    interval: 1m
    input_series:
      - {series: 'odraz_cluster_quorum_has_leader{job="odraz",instance="a"}', values: 0x20}
      - {series: 'odraz_cluster_quorum_has_leader{job="odraz",instance="b"}', values: 1x4 0x10}
    alert_rule_test:
      - {alertname: OdrazQuorumHasNoLeader, eval_time: 5m, exp_alerts: []}
      - alertname: OdrazQuorumHasNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz}
            exp_annotations:
              summary: "The metadata quorum of odraz has no leader, so no failover can begin."
              action: "Run `odraz cluster status`, which says what to type next."

  - name: OdrazPartitionsLeaderless
    interval: 1m
    input_series:
      - {series: 'odraz_cluster_leaderless_partitions{job="odraz",instance="a"}', values: 0x4 2x10}
    alert_rule_test:
      - {alertname: OdrazPartitionsLeaderless, eval_time: 5m, exp_alerts: []}
      - alertname: OdrazPartitionsLeaderless
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz}
            exp_annotations:
              summary: "2 partition(s) of odraz have no leader."
              action: "Run `odraz cluster status`, which says what to type next."

  - name: OdrazPartitionsBelowMinIsr
    interval: 1m
    input_series:
      - {series: 'odraz_cluster_below_min_isr_partitions{job="odraz",instance="a"}', values: 0x4 2x10}
    alert_rule_test:
      - {alertname: OdrazPartitionsBelowMinIsr, eval_time: 6m, exp_alerts: []}
      - alertname: OdrazPartitionsBelowMinIsr
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz}
            exp_annotations:
              summary: "2 partition(s) of odraz have fewer in-sync replicas than min.insync.replicas."
              action: "Run `odraz cluster status`, which says what to type next."

  - name: OdrazPartitionsUnderReplicated
    interval: 1m
    input_series:
      - {series: 'odraz_cluster_under_replicated_partitions{job="odraz",instance="a"}', values: 0x4 2x20}
    alert_rule_test:
      - {alertname: OdrazPartitionsUnderReplicated, eval_time: 14m, exp_alerts: []}
      - alertname: OdrazPartitionsUnderReplicated
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz}
            exp_annotations:
              summary: "2 partition(s) of odraz have a replica out of sync."
              action: "Run `odraz cluster status`, which says what to type next."

  - name: OdrazDataFolderFailed
    interval: 1m
    input_series:
      - {series: 'odraz_failed_log_dirs{job="odraz",instance="a"}', values: 0x4 1x10}
    alert_rule_test:
      - {alertname: OdrazDataFolderFailed, eval_time: 4m, exp_alerts: []}
      - alertname: OdrazDataFolderFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, instance: a}
            exp_annotations:
              summary: "A data folder of node a has failed."
              action: "The node's log names it. Repair or replace its disk, restart the node, then run `odraz cluster status`."

  - name: OdrazDiskLow
    interval: 1m
    input_series:
      - {series: 'odraz_disk_free_bytes{job="odraz",instance="a",dir="/data"}', values: 50x4 9x20}
      - {series: 'odraz_disk_size_bytes{job="odraz",instance="a",dir="/data"}', values: 100x30}
    alert_rule_test:
      - {alertname: OdrazDiskLow, eval_time: 9m, exp_alerts: []}
      - alertname: OdrazDiskLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, instance: a, dir: /data}
            exp_annotations:
              summary: "/data on node a has less than a tenth free."
              action: "Grow the disk, shorten a retention, or move partitions with kafka-reassign-partitions.sh. `kafka-log-dirs.sh --describe` shows their sizes."

  - name: OdrazDiskFillingUp
    interval: 1m
    input_series:
      - {series: 'odraz_disk_free_bytes{job="odraz",instance="a",dir="/data"}', values: 419-2x40}
      - {series: 'odraz_disk_size_bytes{job="odraz",instance="a",dir="/data"}', values: 1000x40}
    alert_rule_test:
      - {alertname: OdrazDiskFillingUp, eval_time: 24m, exp_alerts: []}
      - alertname: OdrazDiskFillingUp
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, instance: a, dir: /data}
            exp_annotations:
              summary: "/data on node a will be full within six hours."
              action: "Grow the disk, shorten a retention, or move partitions with kafka-reassign-partitions.sh. `kafka-log-dirs.sh --describe` shows their sizes."

  - name: OdrazFilesNearLimit
    interval: 1m
    input_series:
      - {series: 'odraz_build_info{job="odraz",instance="a"}', values: 1x20}
      - {series: 'process_open_fds{job="odraz",instance="a"}', values: 900x20}
      - {series: 'process_max_fds{job="odraz",instance="a"}', values: 1024x20}
      - {series: 'process_open_fds{job="other"}', values: 900x20}
      - {series: 'process_max_fds{job="other"}', values: 1024x20}
    alert_rule_test:
      - {alertname: OdrazFilesNearLimit, eval_time: 4m, exp_alerts: []}
      - alertname: OdrazFilesNearLimit
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, instance: a}
            exp_annotations:
              summary: "Node a has used most of its limit on open files."
              action: "Raise LimitNOFILE with `systemctl edit odraz`, or `ulimit -n`, and restart the node."

  - name: A source that is dead since the node started leaves no sample of lag or contact
    interval: 1m
    input_series:
      - {series: 'odraz_build_info{job="odraz",instance="a"}', values: 1x90}
      - {series: 'up{job="odraz",instance="a"}', values: 1x90}
      - {series: 'odraz_mirror_partitions{job="odraz",instance="a",mirror="dr",state="MIRRORING"}', values: 2x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="OdrazMirrorLagUnknown"}', value: 1}

  - name: A loss that is there at the first scrape counts
    interval: 1m
    input_series:
      - {series: 'odraz_build_info{job="odraz",instance="a"}', values: 1x90}
      - {series: 'up{job="odraz",instance="a"}', values: 1x90}
      - {series: 'odraz_mirror_skipped_offsets{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: _x70 100x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="OdrazMirrorOffsetsNeverCopied"}', value: 1}

  - name: A throttled catch-up that gains is only late
    interval: 1m
    input_series:
      - {series: 'odraz_build_info{job="odraz",instance="a"}', values: 1x90}
      - {series: 'up{job="odraz",instance="a"}', values: 1x90}
      - {series: 'odraz_mirror_throttled_seconds_total{job="odraz",instance="a",mirror="dr"}', values: 0+55x90}
      - {series: 'odraz_mirror_lag_bytes{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 100000-1000x90}
      - {series: 'odraz_mirror_lag_seconds{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 9000-60x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="OdrazMirrorLagHigh"}', value: 1}

  - name: After a failover, the dead source and old losses raise nothing
    interval: 1m
    input_series:
      - {series: 'odraz_build_info{job="odraz",instance="a"}', values: 1x90}
      - {series: 'up{job="odraz",instance="a"}', values: 1x90}
      - {series: 'odraz_mirror_topics{job="odraz",instance="a",mirror="dr"}', values: 0x90}
      - {series: 'odraz_mirror_verdict{job="odraz",instance="a",mirror="dr",verdict="failed-over"}', values: 1x90}
      - {series: 'odraz_mirror_verdict{job="odraz",instance="a",mirror="dr",verdict="not-ready"}', values: 0x90}
      - {series: 'odraz_mirror_partitions{job="odraz",instance="a",mirror="dr",state="MIRRORING"}', values: 0x90}
      - {series: 'odraz_mirror_partitions{job="odraz",instance="a",mirror="dr",state="STOPPED"}', values: 2x90}
      - {series: 'odraz_mirror_last_contact_seconds{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 0+60x90}
      - {series: 'odraz_mirror_sync_error{job="odraz",instance="a",mirror="dr",sync="groups"}', values: 1x90}
      - {series: 'odraz_mirror_skipped_offsets{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 0 100x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 80m
        exp_samples: []

  - name: A healthy write-back raises nothing
    interval: 1m
    input_series:
      - {series: 'odraz_build_info{job="odraz",instance="a"}', values: 1x90}
      - {series: 'odraz_mirror_partitions{job="odraz",instance="a",mirror="dr",state="MIRRORING"}', values: 0x90}
      - {series: 'odraz_mirror_partitions{job="odraz",instance="a",mirror="dr",state="STOPPED"}', values: 1x90}
      - {series: 'odraz_mirror_last_contact_seconds{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 0+60x90}
      - {series: 'odraz_mirror_sync_error{job="odraz",instance="a",mirror="dr",sync="write-back-groups"}', values: 0x90}
      - {series: 'odraz_write_back_partitions{job="odraz",instance="a",mirror="dr",state="WRITING_BACK"}', values: 1x90}
      - {series: 'odraz_write_back_partitions{job="odraz",instance="b",mirror="dr",state="WRITING_BACK"}', values: 1x90}
      - {series: 'odraz_write_back_partitions{job="odraz",instance="a",mirror="dr",state="WRITE_BACK_FAILED"}', values: 0x90}
      - {series: 'odraz_write_back_lag_records{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 5x90}
      - {series: 'odraz_write_back_lag_seconds{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 1x90}
      - {series: 'odraz_write_back_blocked{job="odraz",instance="a",mirror="dr",topic="t",partition="0"}', values: 0x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 80m
        exp_samples: []

  - name: damage that is found, and stays
    interval: 1m
    input_series:
      - {series: 'odraz_damage_found_total{job="odraz",instance="a"}', values: 0x4 1x20}
      - {series: 'odraz_damaged_replicas{job="odraz",instance="a"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: OdrazDamageFound, eval_time: 4m, exp_alerts: []}
      - alertname: OdrazDamageFound
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: odraz, instance: a}
            exp_annotations:
              summary: "Node a has found damaged batches on its disk."
              action: "It fetches them again by itself. Look for `damage_found` in its log, and check that disk."
      - {alertname: OdrazDamageStays, eval_time: 10m, exp_alerts: []}
      - alertname: OdrazDamageStays
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical, job: odraz, instance: a}
            exp_annotations:
              summary: "Node a cannot repair a damaged log."
              action: "Its log says which, and why. Bring back the replicas that `odraz cluster status` shows as missing, or the mirror's source."
