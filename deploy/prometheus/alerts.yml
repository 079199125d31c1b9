# docs/reference/alerts.md says what to do about each alert. alerts.test.yml shows each firing and quiet.
groups:
  # Each of these fires once for a target, however many horizons it has.
  - name: streamer-models
    rules:
      - alert: StreamerLayerSaturated
        # Averaged, because each redraw of a dead node makes the ratio dip for a moment.
        # A healthy ReLU layer can have most of its nodes off for a while, at no cost in error.
        # One with all of them off passes no gradient. The ratio is measured once in 100 or more
        # cases, so on a slow feed a single measurement would outlast the hold time.
        expr: |
          max without (horizon) (
            avg_over_time(streamer_layer_saturation_ratio[2m]) >= 1
              and ignoring (layer) increase(streamer_cases_total[5m]) >= 500
            or avg_over_time(streamer_layer_saturation_ratio[2m]) >= 0.7
              unless ignoring (layer) streamer_relative_mae <= 1.05
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Layer {{ $labels.layer }} {{- with $labels.model }} of {{ . }}{{ end }} is saturated on {{ $labels.stream }} {{ $labels.target }}"
          description: 70% or more of its nodes have no slope, so it hardly learns.
          runbook: docs/reference/alerts.md#streamerlayersaturated

      - alert: StreamerNodesRedrawnRepeatedly
        # Counted for each case, so that a fast feed is not blamed for its speed.
        expr: |
          max without (horizon) (
            increase(streamer_node_reinits_total[1h]) >= 20
            and
            increase(streamer_node_reinits_total[1h])
            > ignoring (model) group_left 0.01 * increase(streamer_cases_total[1h])
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nodes keep dying on {{ $labels.stream }} {{ $labels.target }}"
          description: Over the last hour more than one node was redrawn for every 100 cases.
          runbook: docs/reference/alerts.md#streamernodesredrawnrepeatedly

      - alert: StreamerLearningStalled
        # On an idle or flat feed no-change makes no error, and there is nothing to learn.
        expr: |
          max without (layer, horizon) (streamer_layer_update_ratio) < 1e-7
          and ignoring (predictor, horizon)
            increase(streamer_absolute_error_total{predictor="no_change"}[15m]) > 0
          and ignoring (horizon) streamer_cases_total > 200
          and min without (horizon) (streamer_relative_mae) >= 0.95
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Learning has stalled on {{ $labels.stream }} {{ $labels.target }}"
          description: The model makes errors and is no better than no-change, yet no layer's weights move.
          runbook: docs/reference/alerts.md#streamerlearningstalled

      - alert: StreamerDrift
        expr: max without (horizon) (increase(streamer_drift_events_total[10m])) > 0
        for: 1m
        labels: {severity: info}
        annotations:
          summary: "The error drifted on {{ $labels.stream }} {{ $labels.target }}"
          description: The model's error has grown. The stream's page names the inputs that moved.
          runbook: docs/reference/alerts.md#streamerdrift

      - alert: StreamerWorseThanNoChange
        # "unless", because relative MAE is absent while no-change makes no error at all.
        # The built-in model may be slightly worse while it is young. Your own model may not.
        expr: |
          max without (horizon) (
            streamer_verdict{against="no_change"} == -1
            unless ignoring (against) streamer_relative_mae <= 1.05
            unless ignoring (against) (
              streamer_relative_mae <= 1.25 and streamer_cases_total < 1000
              unless ignoring (predictor) streamer_absolute_error_total{predictor="challenger"}
            )
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The model is worse than no-change on {{ $labels.stream }} {{ $labels.target }}"
          description: The verdict is "worse", and the recent error is over 1.05 times that of no-change.
          runbook: docs/reference/alerts.md#streamerworsethannochange

      - alert: StreamerChallengerWins
        expr: max without (horizon, against) (streamer_challenger_verdict{against="champion"}) == 1
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.model }} beats the champion on {{ $labels.stream }} {{ $labels.target }}"
          description: Its error has been shown to be lower on the same cases.
          runbook: docs/reference/alerts.md#streamerchallengerwins

      - alert: StreamerChallengerFailing
        expr: sum without (horizon, reason) (increase(streamer_challenger_failures_total[15m])) > 0
        for: 1m
        labels: {severity: info}
        annotations:
          summary: "The challenger {{ $labels.model }} fails on {{ $labels.stream }} {{ $labels.target }}"
          description: It raised, hung, crashed or returned an invalid result in the last 15 minutes.
          runbook: docs/reference/alerts.md#streamerchallengerfailing

      - alert: StreamerSliceFault
        expr: max without (horizon, kind) (streamer_slice_fault)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The model fails for {{ $labels.slice }}={{ $labels.value }} on {{ $labels.stream }} {{ $labels.target }}"
          description: This segment's errors are much larger than the rest's, or have moved to one side.
          runbook: docs/reference/alerts.md#streamerslicefault

  - name: streamer-faults
    rules:
      - alert: StreamerFieldMissing
        # A target that waits for labels raises StreamerLabelsStopped instead.
        expr: |
          streamer_field_fault{kind="missing"}
          unless ignoring (kind, target)
            label_replace(streamer_pending_predictions, "field", "$1", "target", "(?s)(.*)")
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.field }} is missing on {{ $labels.stream }}"
          description: The stream's messages still come, but the field is absent, null or a status word.
          runbook: docs/reference/alerts.md#streamerfieldmissing

      - alert: StreamerFieldStuck
        # One alert for a field: missing, then stuck, explains its other conditions.
        expr: |
          streamer_field_fault{kind="stuck"}
          unless ignoring (kind) streamer_field_fault{kind="missing"}
          unless streamer_field_at_range_limit
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.field }} is stuck on {{ $labels.stream }}"
          description: It has repeated one value for much longer than it normally does.
          runbook: docs/reference/alerts.md#streamerfieldstuck

      - alert: StreamerFieldIdle
        expr: |
          streamer_field_at_range_limit
          unless ignoring (kind) streamer_field_fault{kind="missing"}
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.field }} stays at the end of its range on {{ $labels.stream }}"
          description: It has stayed at its lowest or highest value for much longer than it normally does.
          runbook: docs/reference/alerts.md#streamerfieldidle

      - alert: StreamerLastingAnomaly
        # Healthy feeds raise this and the next one too, since weather and habits change.
        expr: |
          streamer_field_fault{kind="anomaly"}
          unless ignoring (kind) streamer_field_fault{kind=~"missing|stuck"}
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.field }} stays anomalous on {{ $labels.stream }}"
          description: The target's readings have stayed unlike its past.
          runbook: docs/reference/alerts.md#streamerlastinganomaly

      - alert: StreamerInputDrift
        expr: |
          streamer_field_fault{kind="input_drift"}
          unless ignoring (kind) streamer_field_fault{kind=~"missing|stuck"}
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The input {{ $labels.field }} has drifted on {{ $labels.stream }}"
          description: Its distribution, or its relation to the other fields, has changed.
          runbook: docs/reference/alerts.md#streamerinputdrift

      - alert: StreamerPredictionDrift
        expr: |
          streamer_field_fault{kind="prediction_drift"}
          unless ignoring (kind) streamer_field_fault{kind=~"missing|stuck"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The prediction {{ $labels.field }} has drifted on {{ $labels.stream }}"
          description: The distribution of your model's predictions has changed.
          runbook: docs/reference/alerts.md#streamerpredictiondrift

      - alert: StreamerBias
        # For your own model only. The built-in model, whose field is the target, corrects itself.
        expr: |
          streamer_field_fault{kind="bias"}
          unless ignoring (kind) streamer_field_fault{kind=~"missing|stuck"}
          unless ignoring (kind, target, horizon)
            label_replace(streamer_cases_total, "field", "$1", "target", "(?s)(.*)")
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The errors of {{ $labels.field }} are biased on {{ $labels.stream }}"
          description: Your model's errors have moved to one side.
          runbook: docs/reference/alerts.md#streamerbias

      - alert: StreamerLabelsStopped
        # The daemon counts the predictions between labels, and so learns their usual gaps.
        expr: |
          streamer_pending_predictions
          and ignoring (field, kind)
            label_replace(streamer_field_fault{kind="missing"}, "target", "$1", "field", "(?s)(.*)")
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Labels for {{ $labels.target }} have stopped on {{ $labels.stream }}"
          description: Many more predictions than usual have come since the last label.
          runbook: docs/reference/alerts.md#streamerlabelsstopped

      - alert: StreamerPredictionsPilingUp
        # A week's maximum allows for late labels, batches, and daily and weekly cycles.
        expr: |
          streamer_pending_predictions >= 100
          and streamer_pending_predictions > max_over_time(streamer_pending_predictions[168h] offset 1h)
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "Predictions of {{ $labels.target }} pile up on {{ $labels.stream }}"
          description: For six hours, more have waited for a label than at any time in the week before.
          runbook: docs/reference/alerts.md#streamerpredictionspilingup

  - name: streamer-service
    rules:
      - alert: StreamerFeedSilent
        # The daemon learns each stream's timeout, which allows for one that publishes on change.
        expr: |
          time() - max without (target, horizon) (streamer_last_arrival_timestamp_seconds)
          > streamer_silence_timeout_seconds
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has gone silent"
          description: No message has come for much longer than the stream's earlier gaps.
          runbook: docs/reference/alerts.md#streamerfeedsilent

      - alert: StreamerSourceDown
        expr: streamer_source_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Streamer cannot listen to {{ $labels.source }}"
          description: The connection is down or was refused. /readyz says why.
          runbook: docs/reference/alerts.md#streamersourcedown

      - alert: StreamerConsumerLag
        # More than a minute's work at the partition's recent rate, so no size needs tuning.
        expr: |
          streamer_consumer_lag_records
          > 60 * sum without (source) (rate(streamer_messages_total[5m]))
        for: 4m
        labels: {severity: warning}
        annotations:
          summary: "A worker is behind on Kafka partition {{ $labels.partition }}"
          description: Its forecasts and alerts are over a minute late. The group may need more workers.
          runbook: docs/reference/alerts.md#streamerconsumerlag

      - alert: StreamerManyRejections
        # The reasons left out are part of a healthy feed, which has status topics and partial
        # updates. A reading that turns into a status word raises StreamerFieldMissing instead.
        expr: |
          (
            increase(streamer_rejected_total{
              reason!~"missing|repeat|retained|historical|too_few_readings|not_a_number|no_target"
            }[15m])
            or increase(streamer_rejected_total{reason="no_target"}[15m])
              and on (job, instance) streamer_models == 0
          ) >= 10
          and
          increase(streamer_rejected_total[15m])
          > ignoring (reason) group_left 0.1 * sum without (source) (increase(streamer_messages_total[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Much input is rejected as {{ $labels.reason }}"
          description: More than one rejection for every ten messages. The page shows the topics and the remedy.
          runbook: docs/reference/alerts.md#streamermanyrejections

      - alert: StreamerReloadFailed
        expr: streamer_config_last_reload_successful == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Streamer could not reload its config on {{ $labels.instance }}"
          description: The previous config still applies, but a restart would probably fail. The page gives the reason.
          runbook: docs/reference/alerts.md#streamerreloadfailed

      - alert: StreamerStoreFailing
        expr: streamer_store_up == 0 or increase(streamer_store_failures_total[5m]) >= 3
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Streamer cannot write its state on {{ $labels.instance }}"
          description: Messages are not acknowledged until it can. The disk is probably full.
          runbook: docs/reference/alerts.md#streamerstorefailing

      - alert: StreamerDown
        # Service discovery drops a target that is gone, and then no `up` is left to be 0.
        expr: up{job=~"streamer.*"} == 0 or absent(up{job=~"streamer.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Streamer is down {{- with $labels.instance }} on {{ . }}{{ end }}"
          description: Prometheus cannot scrape it, so no other Streamer alert can fire.
          runbook: docs/reference/alerts.md#streamerdown
