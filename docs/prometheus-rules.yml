# Sample alert rules for Longwatch's /metrics. They assume a scrape job named "longwatch".
groups:
  - name: longwatch
    rules:
      - alert: LongwatchDown
        expr: max(up{job="longwatch"}) == 0 or absent(up{job="longwatch"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Longwatch or its database does not answer, so it cannot send alerts of its own."}

      - alert: LongwatchPollerStopped
        expr: max(longwatch_pollers) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No poller is running, so no task is being sent or read."}

      - alert: LongwatchPollerBehind
        expr: max(longwatch_poller_lag_seconds) > 5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Calls are made {{ $value | humanizeDuration }} late."}

      - alert: LongwatchProviderFailing
        expr: |
          max by (provider) (longwatch_provider_failing{demo="false", part=~"submits|reads"}) == 1
            unless max by (provider) (longwatch_provider_key_rejected) == 1
        labels: {severity: critical}
        annotations: {summary: "Calls to {{ $labels.provider }} are failing."}

      - alert: LongwatchKeyRejected
        expr: |
          max by (provider) (longwatch_provider_key_rejected{demo="false"}) == 1
            unless max by (provider) (longwatch_provider_out_of_credit) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.provider }} rejects our key."}

      - alert: LongwatchOutOfCredit
        expr: max by (provider) (longwatch_provider_out_of_credit{demo="false"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The account at {{ $labels.provider }} is out of credit."}

      - alert: LongwatchJobsFailing
        expr: max by (provider) (longwatch_provider_failing{demo="false", part="jobs"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.provider }} takes work and fails nearly all of it. Consider pausing submits."}

      - alert: LongwatchQueueStandsStill
        expr: |
          max by (provider) (longwatch_queue_stalled{demo="false"}) == 1
            unless max by (provider) (longwatch_provider_failing{part=~"submits|reads"}) == 1
            unless on () max(longwatch_pollers) == 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "The queue at {{ $labels.provider }} stands still. The overview says why."}

      # A provider that is only full answers 429, so those are left out.
      - alert: LongwatchCallsFailing
        expr: |
          sum by (provider) (rate(longwatch_calls_total{demo="false", failed="true", outcome!="throttled"}[10m]))
            / sum by (provider) (rate(longwatch_calls_total[10m])) > 0.2
            unless max by (provider) (max_over_time(longwatch_provider_failing[20m])) == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.provider }} fail."}

      - alert: LongwatchSlowReplies
        expr: |
          histogram_quantile(0.95,
            sum by (provider, le) (rate(longwatch_reply_seconds_bucket{demo="false", kind=~"read|list"}[10m]))) > 5
        for: 15m
        labels: {severity: info}
        annotations: {summary: "One read in twenty from {{ $labels.provider }} takes over 5 s."}

      - alert: LongwatchTasksNeedAPerson
        expr: |
          max by (provider, flag) (
            longwatch_flagged_tasks{demo="false", flag=~"submit_uncertain|unknown_status|needs_input"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} tasks at {{ $labels.provider }} are flagged {{ $labels.flag }}."}

      - alert: LongwatchFilesNotStored
        expr: max by (cause) (longwatch_files_stopped) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No file can be stored, because of the {{ $labels.cause }}."}

      - alert: LongwatchFilesNearTheirCap
        expr: max(sum without (kind) (longwatch_files_bytes) / longwatch_files_cap_bytes) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Files take {{ $value | humanizePercentage }} of their cap."}

      - alert: LongwatchWebhookFailing
        expr: max by (webhook) (longwatch_webhook_failing_seconds) > 600
        labels: {severity: warning}
        annotations: {summary: "Webhook {{ $labels.webhook }} is not being received."}

      - alert: LongwatchAlertsNotSent
        expr: max by (channel) (longwatch_alert_channel_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Longwatch cannot send alerts to {{ $labels.channel }}."}
