groups:
  - name: tidemark
    rules:
      - alert: TidemarkSourceStopped
        expr: tidemark_capture_stopped == 1
        labels: {severity: critical}
        annotations:
          summary: Source {{ $labels.source }} has stopped. Capture's log gives the remedy.

      - alert: TidemarkIncidentOpen
        # Missing rows are usually repaired within seconds, and delay has a rule of its own.
        expr: max by (source, kind) (tidemark_quality_open_incidents{kind!="delay"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Readiness is withheld for source {{ $labels.source }} ({{ $labels.kind }}). Run tidemark incidents.

      - alert: TidemarkHealingSlow
        expr: time() - min by (source) (tidemark_quality_healing_since_timestamp_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A table of source {{ $labels.source }} has been healing for an hour, and is not ready. Run tidemark status.

      - alert: TidemarkSnapshotHeldUp
        expr: max by (source) (tidemark_quality_snapshots_held_up) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A snapshot of source {{ $labels.source }} cannot go on, so its table is not ready. Run tidemark status.

      - alert: TidemarkMirrorHeldUp
        expr: max(tidemark_quality_held_mirrors{code="needs_operator"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The mirrors of {{ $value }} tables need an operator. Run tidemark status.

      - alert: TidemarkStageBehind
        expr: >-
          time() - max by (source, stage) (tidemark_quality_watermark_timestamp_seconds{stage!="source"}) > 300
          unless on (source) tidemark_quality_source_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Stage {{ $labels.stage }} of source {{ $labels.source }} is more than 5 minutes behind. Run tidemark status.

      - alert: TidemarkSourcePaused
        expr: max by (source) (tidemark_quality_source_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} has been paused for an hour, and its tables are not ready. Run tidemark source list.

      - alert: TidemarkUnreadLogsAgeing
        expr: max by (source) ((tidemark_quality_log_expiry_timestamp_seconds - time()) / tidemark_quality_log_retention_seconds) < 0.75
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The unread logs of source {{ $labels.source }} have used a quarter of their retention. Run tidemark status.

      - alert: TidemarkUnreadLogsExpiring
        expr: max by (source) ((tidemark_quality_log_expiry_timestamp_seconds - time()) / tidemark_quality_log_retention_seconds) < 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The unread logs of source {{ $labels.source }} have used half their retention. Get capture going, or have MySQL keep them longer.

      - alert: TidemarkShardsDrifted
        # A change is rolled out one shard at a time.
        expr: max(tidemark_quality_drifted_tables) > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: The shards of {{ $value }} tables differ in their columns or key. Run tidemark status.

      - alert: TidemarkVerificationStalled
        expr: max(tidemark_quality_verified_tables{verdict="unknown"}) > 0 or max(tidemark_quality_verification_overdue_seconds) > 86400
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: Some mirrors are not being compared with MySQL as scheduled. Run tidemark status.

      - alert: TidemarkQualityFailing
        expr: tidemark_quality_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A task of quality keeps failing. Run tidemark status.

      - alert: TidemarkQualityAbsent
        expr: absent(tidemark_quality_problems)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No quality service is running, so nothing is proved and no job is released.

      - alert: TidemarkRecordsRejected
        expr: increase(tidemark_loader_rejects_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The loader could not load some records. Query the view rejects.

      - alert: TidemarkSubscriptionStopped
        expr: max by (subscription) (tidemark_notify_stopped) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An instance of notify has stopped delivering subscription {{ $labels.subscription }}. Its log gives the remedy.

      - alert: TidemarkReceiverFailing
        expr: time() - min by (subscription) (tidemark_notify_failing_since_timestamp_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: Subscription {{ $labels.subscription }} has delivered nothing for 5 minutes of trying. Notify's log says why.

      - alert: TidemarkDeadLetters
        expr: max by (subscription) (tidemark_quality_dead_letters) > 0
        labels: {severity: critical}
        annotations:
          summary: Subscription {{ $labels.subscription }} has {{ $value }} dead letters. Run tidemark notify dead-letters {{ $labels.subscription }}.

      - alert: TidemarkClockAhead
        expr: increase(tidemark_capture_clock_alarms_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The clock of source {{ $labels.source }} is more than 5 minutes ahead of capture's.
