# promtool test rules deploy/prometheus/alerts.test.yml
# Each test holds series that must fire and series that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a layer that stays saturated fires and clears; a brief or harmless spell does not
    interval: 1m
    input_series:
      - {series: 'streamer_layer_saturation_ratio{stream="sick",target="t",layer="1"}', values: 1x10 0x10}
      - {series: 'streamer_layer_saturation_ratio{stream="brief",target="t",layer="1"}', values: 0x3 1x1 0x20}
      - {series: 'streamer_layer_saturation_ratio{stream="mild",target="t",layer="1"}', values: 0.6x20}
      - {series: 'streamer_layer_saturation_ratio{stream="harmless",target="t",layer="1"}', values: 0.75x20}
      - {series: 'streamer_layer_saturation_ratio{stream="inactive",target="t",layer="1"}', values: 0.95x20}
      - {series: 'streamer_relative_mae{stream="inactive",target="t"}', values: 1x20}
      - {series: 'streamer_relative_mae{stream="harmless",target="t"}', values: 1x20}
      - {series: 'streamer_relative_mae{stream="sick",target="t"}', values: 1x20}
      - {series: 'streamer_cases_total{stream="sick",target="t"}', values: 1000+600x20}
      - {series: 'streamer_layer_saturation_ratio{stream="slow",target="t",layer="1"}', values: 1x20}
      - {series: 'streamer_relative_mae{stream="slow",target="t"}', values: 1x20}
      - {series: 'streamer_cases_total{stream="slow",target="t"}', values: 1000+1x20}
    alert_rule_test:
      - {alertname: StreamerLayerSaturated, eval_time: 4m}
      - alertname: StreamerLayerSaturated
        eval_time: 9m
        exp_alerts:
          - exp_labels: {stream: sick, target: t, layer: "1", severity: warning}
            exp_annotations:
              summary: Layer 1 is saturated on sick t
              description: 70% or more of its nodes have no slope, so it hardly learns.
              runbook: docs/reference/alerts.md#streamerlayersaturated
      - {alertname: StreamerLayerSaturated, eval_time: 15m}

  - name: a challenger's saturated layer and its redraws fire, whatever the champion's error
    interval: 1m
    input_series:
      - {series: 'streamer_layer_saturation_ratio{stream="s",target="t",model="m:f",layer="2"}', values: 0.8x60}
      - {series: 'streamer_relative_mae{stream="s",target="t"}', values: 0.5x60}
      - {series: 'streamer_node_reinits_total{stream="s",target="t",model="m:f"}', values: 0+2x60}
      - {series: 'streamer_node_reinits_total{stream="s",target="t"}', values: 0x60}
      - {series: 'streamer_cases_total{stream="s",target="t"}', values: 0+60x60}
    alert_rule_test:
      - alertname: StreamerLayerSaturated
        eval_time: 9m
        exp_alerts:
          - exp_labels: {stream: s, target: t, model: "m:f", layer: "2", severity: warning}
            exp_annotations:
              summary: Layer 2 of m:f is saturated on s t
              description: 70% or more of its nodes have no slope, so it hardly learns.
              runbook: docs/reference/alerts.md#streamerlayersaturated
      - alertname: StreamerNodesRedrawnRepeatedly
        eval_time: 50m
        exp_alerts:
          - exp_labels: {stream: s, target: t, model: "m:f", severity: warning}
            exp_annotations:
              summary: Nodes keep dying on s t
              description: Over the last hour more than one node was redrawn for every 100 cases.
              runbook: docs/reference/alerts.md#streamernodesredrawnrepeatedly

  - name: a challenger that beats the champion fires once; beating no-change is not enough
    interval: 1m
    input_series:
      - {series: 'streamer_challenger_verdict{stream="s",target="t",horizon="1",model="v2",against="champion"}', values: 1x10 0x10}
      - {series: 'streamer_challenger_verdict{stream="s",target="t",horizon="6",model="v2",against="champion"}', values: 1x10 0x10}
      - {series: 'streamer_challenger_verdict{stream="s",target="t",model="v3",against="champion"}', values: -1x20}
      - {series: 'streamer_challenger_verdict{stream="s",target="t",model="v3",against="no_change"}', values: 1x20}
    alert_rule_test:
      - {alertname: StreamerChallengerWins, eval_time: 4m}
      - alertname: StreamerChallengerWins
        eval_time: 9m
        exp_alerts:
          - exp_labels: {stream: s, target: t, model: v2, severity: info}
            exp_annotations:
              summary: v2 beats the champion on s t
              description: Its error has been shown to be lower on the same cases.
              runbook: docs/reference/alerts.md#streamerchallengerwins
      - {alertname: StreamerChallengerWins, eval_time: 12m}

  - name: a challenger's new failure fires; its old ones do not
    interval: 1m
    input_series:
      - {series: 'streamer_challenger_failures_total{stream="s",target="t",model="m:f",reason="timeout"}', values: 0x5 1x30}
      - {series: 'streamer_challenger_failures_total{stream="s",target="t",model="m:g",reason="exception"}', values: 7x35}
    alert_rule_test:
      - alertname: StreamerChallengerFailing
        eval_time: 9m
        exp_alerts:
          - exp_labels: {stream: s, target: t, model: "m:f", severity: info}
            exp_annotations:
              summary: The challenger m:f fails on s t
              description: It raised, hung, crashed or returned an invalid result in the last 15 minutes.
              runbook: docs/reference/alerts.md#streamerchallengerfailing
      - {alertname: StreamerChallengerFailing, eval_time: 25m}

  - name: a slice with two lasting faults fires once; a brief fault does not
    interval: 1m
    input_series:
      - {series: 'streamer_slice_fault{stream="s",target="t",slice="region",value="north",kind="slice_error"}', values: 1x20 stale}
      - {series: 'streamer_slice_fault{stream="s",target="t",slice="region",value="north",kind="slice_bias"}', values: 1x20 stale}
      - {series: 'streamer_slice_fault{stream="s",target="t",slice="region",value="east",kind="slice_bias"}', values: 1x9 stale}
    alert_rule_test:
      - alertname: StreamerSliceFault
        eval_time: 16m
        exp_alerts:
          - exp_labels: {stream: s, target: t, slice: region, value: north, severity: warning}
            exp_annotations:
              summary: The model fails for region=north on s t
              description: This segment's errors are much larger than the rest's, or have moved to one side.
              runbook: docs/reference/alerts.md#streamerslicefault
      - {alertname: StreamerSliceFault, eval_time: 22m}

  - name: frequent redraws fire; as many on a fast feed, or a few on a slow one, do not
    interval: 1m
    input_series:
      - {series: 'streamer_node_reinits_total{stream="sick",target="t"}', values: 0+2x60}
      - {series: 'streamer_cases_total{stream="sick",target="t"}', values: 0+60x60}
      - {series: 'streamer_node_reinits_total{stream="fast",target="t"}', values: 0+2x60}
      - {series: 'streamer_cases_total{stream="fast",target="t"}', values: 0+6000x60}
      - {series: 'streamer_node_reinits_total{stream="slow",target="t"}', values: 0x10 5x50}
      - {series: 'streamer_cases_total{stream="slow",target="t"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: StreamerNodesRedrawnRepeatedly, eval_time: 15m}
      - alertname: StreamerNodesRedrawnRepeatedly
        eval_time: 50m
        exp_alerts:
          - exp_labels: {stream: sick, target: t, severity: warning}
            exp_annotations:
              summary: Nodes keep dying on sick t
              description: Over the last hour more than one node was redrawn for every 100 cases.
              runbook: docs/reference/alerts.md#streamernodesredrawnrepeatedly

  - name: frozen weights fire, unless a layer moves, there are no errors, or the model wins
    interval: 1m
    input_series:
      - {series: 'streamer_layer_update_ratio{stream="stuck",target="t",layer="1"}', values: 1e-9x60}
      - {series: 'streamer_absolute_error_total{stream="stuck",target="t",predictor="no_change"}', values: 0+5x60}
      - {series: 'streamer_cases_total{stream="stuck",target="t"}', values: 500+10x60}
      - {series: 'streamer_relative_mae{stream="stuck",target="t"}', values: 1x60}
      - {series: 'streamer_layer_update_ratio{stream="moving",target="t",layer="1"}', values: 0x60}
      - {series: 'streamer_layer_update_ratio{stream="moving",target="t",layer="output"}', values: 1e-3x60}
      - {series: 'streamer_absolute_error_total{stream="moving",target="t",predictor="no_change"}', values: 0+5x60}
      - {series: 'streamer_cases_total{stream="moving",target="t"}', values: 500+10x60}
      - {series: 'streamer_relative_mae{stream="moving",target="t"}', values: 1x60}
      - {series: 'streamer_layer_update_ratio{stream="flat",target="t",layer="1"}', values: 0x60}
      - {series: 'streamer_absolute_error_total{stream="flat",target="t",predictor="no_change"}', values: 7x60}
      - {series: 'streamer_cases_total{stream="flat",target="t"}', values: 500+10x60}
      - {series: 'streamer_relative_mae{stream="flat",target="t"}', values: 1x60}
      - {series: 'streamer_layer_update_ratio{stream="winning",target="t",layer="1"}', values: 0x60}
      - {series: 'streamer_absolute_error_total{stream="winning",target="t",predictor="no_change"}', values: 0+5x60}
      - {series: 'streamer_cases_total{stream="winning",target="t"}', values: 500+10x60}
      - {series: 'streamer_relative_mae{stream="winning",target="t"}', values: 0.5x60}
    alert_rule_test:
      - {alertname: StreamerLearningStalled, eval_time: 25m}
      - alertname: StreamerLearningStalled
        eval_time: 40m
        exp_alerts:
          - exp_labels: {stream: stuck, target: t, severity: warning}
            exp_annotations:
              summary: Learning has stalled on stuck t
              description: The model makes errors and is no better than no-change, yet no layer's weights move.
              runbook: docs/reference/alerts.md#streamerlearningstalled

  - name: a new drift event fires and clears; old ones, even across a restart, do not
    interval: 1m
    input_series:
      - {series: 'streamer_drift_events_total{stream="changed",target="t"}', values: 0x5 1x25}
      - {series: 'streamer_drift_events_total{stream="old",target="t"}', values: 3x2 _ _ 3x25}
    alert_rule_test:
      - {alertname: StreamerDrift, eval_time: 5m}
      - alertname: StreamerDrift
        eval_time: 8m
        exp_alerts:
          - exp_labels: {stream: changed, target: t, severity: info}
            exp_annotations:
              summary: The error drifted on changed t
              description: The model's error has grown. The stream's page names the inputs that moved.
              runbook: docs/reference/alerts.md#streamerdrift
      - {alertname: StreamerDrift, eval_time: 20m}

  - name: it takes both the verdict and a loss of over 5%
    interval: 1m
    input_series:
      - {series: 'streamer_verdict{stream="losing",target="t",against="no_change"}', values: -1x30}
      - {series: 'streamer_relative_mae{stream="losing",target="t"}', values: 1.1x20 0.9x10}
      - {series: 'streamer_cases_total{stream="losing",target="t"}', values: 200+1x30}
      - {series: 'streamer_absolute_error_total{stream="losing",target="t",predictor="challenger"}', values: 0+1x30}
      - {series: 'streamer_verdict{stream="young",target="t",against="no_change"}', values: -1x30}
      - {series: 'streamer_relative_mae{stream="young",target="t"}', values: 1.1x30}
      - {series: 'streamer_cases_total{stream="young",target="t"}', values: 200+1x30}
      - {series: 'streamer_verdict{stream="slight",against="no_change"}', values: -1x30}
      - {series: 'streamer_relative_mae{stream="slight"}', values: 1.02x30}
      - {series: 'streamer_verdict{stream="unproven",against="no_change"}', values: 0x30}
      - {series: 'streamer_verdict{stream="unproven",against="mean"}', values: -1x30}
      - {series: 'streamer_relative_mae{stream="unproven"}', values: 1.3x30}
    alert_rule_test:
      - {alertname: StreamerWorseThanNoChange, eval_time: 10m}
      - alertname: StreamerWorseThanNoChange
        eval_time: 18m
        exp_alerts:
          - exp_labels: {stream: losing, target: t, against: no_change, severity: warning}
            exp_annotations:
              summary: The model is worse than no-change on losing t
              description: The verdict is "worse", and the recent error is over 1.05 times that of no-change.
              runbook: docs/reference/alerts.md#streamerworsethannochange
      - {alertname: StreamerWorseThanNoChange, eval_time: 25m}

  - name: a target with several horizons raises each alert once
    interval: 1m
    input_series:
      - {series: 'streamer_layer_saturation_ratio{stream="s",target="t",horizon="1",layer="1"}', values: 0.75x60}
      - {series: 'streamer_layer_saturation_ratio{stream="s",target="t",horizon="24",layer="1"}', values: 0.75x60}
      - {series: 'streamer_layer_update_ratio{stream="s",target="t",horizon="1",layer="1"}', values: 0x60}
      - {series: 'streamer_layer_update_ratio{stream="s",target="t",horizon="24",layer="1"}', values: 0x60}
      - {series: 'streamer_relative_mae{stream="s",target="t",horizon="1"}', values: 1.3x60}
      - {series: 'streamer_relative_mae{stream="s",target="t",horizon="24"}', values: 1.3x60}
      - {series: 'streamer_verdict{stream="s",target="t",horizon="1",against="no_change"}', values: -1x60}
      - {series: 'streamer_verdict{stream="s",target="t",horizon="24",against="no_change"}', values: -1x60}
      - {series: 'streamer_drift_events_total{stream="s",target="t",horizon="1"}', values: 0x45 1x15}
      - {series: 'streamer_drift_events_total{stream="s",target="t",horizon="24"}', values: 0x45 1x15}
      - {series: 'streamer_node_reinits_total{stream="s",target="t",horizon="1"}', values: 0+2x60}
      - {series: 'streamer_node_reinits_total{stream="s",target="t",horizon="24"}', values: 0+2x60}
      - {series: 'streamer_cases_total{stream="s",target="t",horizon="1"}', values: 500+10x60}
      - {series: 'streamer_cases_total{stream="s",target="t",horizon="24"}', values: 500+10x60}
      - {series: 'streamer_absolute_error_total{stream="s",target="t",horizon="1",predictor="no_change"}', values: 0+5x60}
      - {series: 'streamer_absolute_error_total{stream="s",target="t",horizon="24",predictor="no_change"}', values: 0+5x60}
    alert_rule_test: []
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing",stream="s"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="StreamerLayerSaturated"}', value: 1}
          - {labels: '{alertname="StreamerNodesRedrawnRepeatedly"}', value: 1}
          - {labels: '{alertname="StreamerLearningStalled"}', value: 1}
          - {labels: '{alertname="StreamerDrift"}', value: 1}
          - {labels: '{alertname="StreamerWorseThanNoChange"}', value: 1}

  - name: a lasting missing condition fires and clears; a brief one does not
    interval: 1m
    input_series:
      - {series: 'streamer_field_fault{stream="lasting",field="x",kind="missing"}', values: 1x20 stale}
      - {series: 'streamer_field_fault{stream="brief",field="x",kind="missing"}', values: _x16 1x2 stale}
    alert_rule_test:
      - {alertname: StreamerFieldMissing, eval_time: 4m}
      - alertname: StreamerFieldMissing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {stream: lasting, field: x, kind: missing, severity: warning}
            exp_annotations:
              summary: x is missing on lasting
              description: The stream's messages still come, but the field is absent, null or a status word.
              runbook: docs/reference/alerts.md#streamerfieldmissing
      - {alertname: StreamerFieldMissing, eval_time: 22m}

  - name: a lasting stuck condition fires and clears; a brief one, or one on a missing or idle field, does not
    interval: 1m
    input_series:
      - {series: 'streamer_field_fault{stream="lasting",field="idle",kind="stuck"}', values: 1x30}
      - {series: 'streamer_field_at_range_limit{stream="lasting",field="idle",kind="stuck"}', values: 1x30}
      - {series: 'streamer_field_fault{stream="lasting",field="x",kind="stuck"}', values: 1x20 stale}
      - {series: 'streamer_field_fault{stream="brief",field="x",kind="stuck"}', values: _x16 1x2 stale}
      - {series: 'streamer_field_fault{stream="lasting",field="masked",kind="stuck"}', values: 1x30}
      - {series: 'streamer_field_fault{stream="lasting",field="masked",kind="missing"}', values: 1x30}
    alert_rule_test:
      - {alertname: StreamerFieldStuck, eval_time: 4m}
      - alertname: StreamerFieldStuck
        eval_time: 18m
        exp_alerts:
          - exp_labels: {stream: lasting, field: x, kind: stuck, severity: warning}
            exp_annotations:
              summary: x is stuck on lasting
              description: It has repeated one value for much longer than it normally does.
              runbook: docs/reference/alerts.md#streamerfieldstuck
      - {alertname: StreamerFieldStuck, eval_time: 22m}
      - {alertname: StreamerFieldIdle, eval_time: 4m}
      - alertname: StreamerFieldIdle
        eval_time: 18m
        exp_alerts:
          - exp_labels: {stream: lasting, field: idle, kind: stuck, severity: info}
            exp_annotations:
              summary: idle stays at the end of its range on lasting
              description: It has stayed at its lowest or highest value for much longer than it normally does.
              runbook: docs/reference/alerts.md#streamerfieldidle

  - name: a lasting anomaly condition fires and clears; a brief one, or one on a stuck field, does not
    interval: 1m
    input_series:
      - {series: 'streamer_field_fault{stream="lasting",field="x",kind="anomaly"}', values: 1x20 stale}
      - {series: 'streamer_field_fault{stream="brief",field="x",kind="anomaly"}', values: _x16 1x2 stale}
      - {series: 'streamer_field_fault{stream="lasting",field="masked",kind="anomaly"}', values: 1x30}
      - {series: 'streamer_field_fault{stream="lasting",field="masked",kind="stuck"}', values: 1x30}
      - {series: 'streamer_anomaly_score{stream="spike",target="x"}', values: 0x16 50 0x10}
    alert_rule_test:
      - {alertname: StreamerLastingAnomaly, eval_time: 14m}
      - alertname: StreamerLastingAnomaly
        eval_time: 18m
        exp_alerts:
          - exp_labels: {stream: lasting, field: x, kind: anomaly, severity: info}
            exp_annotations:
              summary: x stays anomalous on lasting
              description: The target's readings have stayed unlike its past.
              runbook: docs/reference/alerts.md#streamerlastinganomaly
      - {alertname: StreamerLastingAnomaly, eval_time: 22m}

  - name: a lasting input_drift condition fires and clears; a brief one, or one on a stuck field, does not
    interval: 1m
    input_series:
      - {series: 'streamer_field_fault{stream="lasting",field="x",kind="input_drift"}', values: 1x20 stale}
      - {series: 'streamer_field_fault{stream="brief",field="x",kind="input_drift"}', values: _x16 1x2 stale}
      - {series: 'streamer_field_fault{stream="lasting",field="masked",kind="input_drift"}', values: 1x30}
      - {series: 'streamer_field_fault{stream="lasting",field="masked",kind="stuck"}', values: 1x30}
    alert_rule_test:
      - {alertname: StreamerInputDrift, eval_time: 14m}
      - alertname: StreamerInputDrift
        eval_time: 18m
        exp_alerts:
          - exp_labels: {stream: lasting, field: x, kind: input_drift, severity: info}
            exp_annotations:
              summary: The input x has drifted on lasting
              description: Its distribution, or its relation to the other fields, has changed.
              runbook: docs/reference/alerts.md#streamerinputdrift
      - {alertname: StreamerInputDrift, eval_time: 22m}

  - name: a lasting prediction_drift condition fires and clears; a brief one, or one on a stuck field, does not
    interval: 1m
    input_series:
      - {series: 'streamer_field_fault{stream="lasting",field="x",kind="prediction_drift"}', values: 1x20 stale}
      - {series: 'streamer_field_fault{stream="brief",field="x",kind="prediction_drift"}', values: _x16 1x2 stale}
      - {series: 'streamer_field_fault{stream="lasting",field="masked",kind="prediction_drift"}', values: 1x30}
      - {series: 'streamer_field_fault{stream="lasting",field="masked",kind="stuck"}', values: 1x30}
    alert_rule_test:
      - {alertname: StreamerPredictionDrift, eval_time: 14m}
      - alertname: StreamerPredictionDrift
        eval_time: 18m
        exp_alerts:
          - exp_labels: {stream: lasting, field: x, kind: prediction_drift, severity: warning}
            exp_annotations:
              summary: The prediction x has drifted on lasting
              description: The distribution of your model's predictions has changed.
              runbook: docs/reference/alerts.md#streamerpredictiondrift
      - {alertname: StreamerPredictionDrift, eval_time: 22m}

  - name: a lasting bias condition fires and clears; a brief one, one on a stuck field, or the built-in model's does not
    interval: 1m
    input_series:
      - {series: 'streamer_cases_total{stream="lasting",target="judged"}', values: 0+1x30}
      - {series: 'streamer_field_fault{stream="own",field="t",kind="bias"}', values: 1x30}
      - {series: 'streamer_cases_total{stream="own",target="t",horizon="1"}', values: 0+1x30}
      - {series: 'streamer_cases_total{stream="own",target="t",horizon="2"}', values: 0+1x30}
      - {series: 'streamer_field_fault{stream="lasting",field="x",kind="bias"}', values: 1x20 stale}
      - {series: 'streamer_field_fault{stream="brief",field="x",kind="bias"}', values: _x16 1x2 stale}
      - {series: 'streamer_field_fault{stream="lasting",field="masked",kind="bias"}', values: 1x30}
      - {series: 'streamer_field_fault{stream="lasting",field="masked",kind="stuck"}', values: 1x30}
    alert_rule_test:
      - {alertname: StreamerBias, eval_time: 14m}
      - alertname: StreamerBias
        eval_time: 18m
        exp_alerts:
          - exp_labels: {stream: lasting, field: x, kind: bias, severity: warning}
            exp_annotations:
              summary: The errors of x are biased on lasting
              description: Your model's errors have moved to one side.
              runbook: docs/reference/alerts.md#streamerbias
      - {alertname: StreamerBias, eval_time: 22m}

  - name: labels that stop raise their own alert, and a missing input raises the other
    interval: 1m
    input_series:
      - {series: 'streamer_pending_predictions{stream="stopped",target="t"}', values: 1+60x60}
      - {series: 'streamer_field_fault{stream="stopped",field="t",kind="missing"}', values: 1x50 stale}
      - {series: 'streamer_pending_predictions{stream="late",target="t"}', values: 900x60}
      - {series: 'streamer_field_fault{stream="late",field="x",kind="missing"}', values: 1x60}
    alert_rule_test:
      - {alertname: StreamerLabelsStopped, eval_time: 4m}
      - alertname: StreamerLabelsStopped
        eval_time: 45m
        exp_alerts:
          - exp_labels: {stream: stopped, target: t, severity: warning}
            exp_annotations:
              summary: Labels for t have stopped on stopped
              description: Many more predictions than usual have come since the last label.
              runbook: docs/reference/alerts.md#streamerlabelsstopped
      - {alertname: StreamerLabelsStopped, eval_time: 53m}
      - alertname: StreamerFieldMissing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {stream: late, field: x, kind: missing, severity: warning}
            exp_annotations:
              summary: x is missing on late
              description: The stream's messages still come, but the field is absent, null or a status word.
              runbook: docs/reference/alerts.md#streamerfieldmissing

  - name: a backlog that keeps growing fires; a steady, recurring or small one does not
    interval: 5m
    input_series:
      - {series: 'streamer_pending_predictions{stream="growing",target="t"}', values: 200x155 210+10x90 50x20}
      - {series: 'streamer_pending_predictions{stream="steady",target="t"}', values: 5000x270}
      - {series: 'streamer_pending_predictions{stream="batched",target="t"}', values: 1500x11 0x143 0+10x100}
      - {series: 'streamer_pending_predictions{stream="small",target="t"}', values: 0x155 1+0.5x110}
    alert_rule_test:
      - {alertname: StreamerPredictionsPilingUp, eval_time: 18h}
      - alertname: StreamerPredictionsPilingUp
        eval_time: 20h
        exp_alerts:
          - exp_labels: {stream: growing, target: t, severity: warning}
            exp_annotations:
              summary: Predictions of t pile up on growing
              description: For six hours, more have waited for a label than at any time in the week before.
              runbook: docs/reference/alerts.md#streamerpredictionspilingup
      - {alertname: StreamerPredictionsPilingUp, eval_time: 21h}

  - name: silence is judged by each stream's own timeout, and fires once for all its models
    interval: 1m
    input_series:
      - {series: 'streamer_last_arrival_timestamp_seconds{stream="quick",target="t"}', values: 0x30}
      - {series: 'streamer_last_arrival_timestamp_seconds{stream="quick",target="u",horizon="2"}', values: 0x30}
      - {series: 'streamer_silence_timeout_seconds{stream="quick"}', values: 60x30}
      - {series: 'streamer_last_arrival_timestamp_seconds{stream="unknown",target="t"}', values: 0x30}
      - {series: 'streamer_last_arrival_timestamp_seconds{stream="hourly",target="t"}', values: 0x30}
      - {series: 'streamer_silence_timeout_seconds{stream="hourly"}', values: 36000x30}
      - {series: 'streamer_last_arrival_timestamp_seconds{stream="alive",target="t"}', values: 0+60x30}
      - {series: 'streamer_silence_timeout_seconds{stream="alive"}', values: 60x30}
    alert_rule_test:
      - {alertname: StreamerFeedSilent, eval_time: 5m}
      - alertname: StreamerFeedSilent
        eval_time: 30m
        exp_alerts:
          - exp_labels: {stream: quick, severity: warning}
            exp_annotations:
              summary: quick has gone silent
              description: No message has come for much longer than the stream's earlier gaps.
              runbook: docs/reference/alerts.md#streamerfeedsilent

  - name: an outage fires; a reconnection does not
    interval: 1m
    input_series:
      - {series: 'streamer_source_up{source="plant"}', values: 1 0x5 1x5}
      - {series: 'streamer_source_up{source="blip"}', values: 1x3 0 1x7}
    alert_rule_test:
      - alertname: StreamerSourceDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {source: plant, severity: critical}
            exp_annotations:
              summary: Streamer cannot listen to plant
              description: The connection is down or was refused. /readyz says why.
              runbook: docs/reference/alerts.md#streamersourcedown
      - {alertname: StreamerSourceDown, eval_time: 8m}

  - name: a lag of minutes or a stalled partition fires; a second's worth of a fast feed does not
    interval: 1m
    input_series:
      - {series: 'streamer_messages_total{source="k",partition="0"}', values: 0+600x20}
      - {series: 'streamer_messages_total{source="k",partition="1"}', values: 0+6000000x20}
      - {series: 'streamer_messages_total{source="k",partition="2"}', values: 50x20}
      - {series: 'streamer_messages_total{source="k",partition="3"}', values: 50x20}
      - {series: 'streamer_consumer_lag_records{partition="0"}', values: 0x5 3000x9 0x5}
      - {series: 'streamer_consumer_lag_records{partition="1"}', values: 100000x20}
      - {series: 'streamer_consumer_lag_records{partition="2"}', values: 0x5 3x9 0x5}
      - {series: 'streamer_consumer_lag_records{partition="3"}', values: 0x20}
    alert_rule_test:
      - alertname: StreamerConsumerLag
        eval_time: 12m
        exp_alerts:
          - exp_labels: {partition: "0", severity: warning}
            exp_annotations:
              summary: A worker is behind on Kafka partition 0
              description: Its forecasts and alerts are over a minute late. The group may need more workers.
              runbook: docs/reference/alerts.md#streamerconsumerlag
          - exp_labels: {partition: "2", severity: warning}
            exp_annotations:
              summary: A worker is behind on Kafka partition 2
              description: Its forecasts and alerts are over a minute late. The group may need more workers.
              runbook: docs/reference/alerts.md#streamerconsumerlag
      - {alertname: StreamerConsumerLag, eval_time: 18m}

  - name: a large share of rejections fires; a small share, a handful or empty readings do not
    interval: 1m
    input_series:
      - {series: 'streamer_messages_total{instance="a",source="one"}', values: 0+50x30}
      - {series: 'streamer_messages_total{instance="a",source="two"}', values: 0+50x30}
      - {series: 'streamer_rejected_total{instance="a",reason="unparsable"}', values: 0+30x30}
      - {series: 'streamer_rejected_total{instance="a",reason="bad_time"}', values: 0+8x30}
      - {series: 'streamer_rejected_total{instance="a",reason="missing"}', values: 0+30x30}
      - {series: 'streamer_messages_total{instance="b",source="one"}', values: 0+0.5x30}
      - {series: 'streamer_rejected_total{instance="b",reason="unparsable"}', values: 0+0.5x30}
    alert_rule_test:
      - {alertname: StreamerManyRejections, eval_time: 10m}
      - alertname: StreamerManyRejections
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, reason: unparsable, severity: warning}
            exp_annotations:
              summary: Much input is rejected as unparsable
              description: More than one rejection for every ten messages. The page shows the topics and the remedy.
              runbook: docs/reference/alerts.md#streamermanyrejections

  - name: status topics do not fire; a target that no message has does
    interval: 1m
    input_series:
      - {series: 'streamer_messages_total{instance="house",source="one"}', values: 0+50x30}
      - {series: 'streamer_rejected_total{instance="house",reason="not_a_number"}', values: 0+20x30}
      - {series: 'streamer_rejected_total{instance="house",reason="no_target"}', values: 0+20x30}
      - {series: 'streamer_models{instance="house"}', values: 3x30}
      - {series: 'streamer_messages_total{instance="typo",source="one"}', values: 0+50x30}
      - {series: 'streamer_rejected_total{instance="typo",reason="no_target"}', values: 0+50x30}
      - {series: 'streamer_models{instance="typo"}', values: 0x30}
    alert_rule_test:
      - alertname: StreamerManyRejections
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: typo, reason: no_target, severity: warning}
            exp_annotations:
              summary: Much input is rejected as no_target
              description: More than one rejection for every ten messages. The page shows the topics and the remedy.
              runbook: docs/reference/alerts.md#streamermanyrejections

  - name: a failed reload fires until one succeeds
    interval: 1m
    input_series:
      - {series: 'streamer_config_last_reload_successful{instance="a"}', values: 1 0x15 1x5}
    alert_rule_test:
      - alertname: StreamerReloadFailed
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Streamer could not reload its config on a
              description: The previous config still applies, but a restart would probably fail. The page gives the reason.
              runbook: docs/reference/alerts.md#streamerreloadfailed
      - {alertname: StreamerReloadFailed, eval_time: 19m}

  - name: a store that stays down or keeps failing fires; one failed write does not
    interval: 1m
    input_series:
      - {series: 'streamer_store_up{instance="full"}', values: 1 0x4 1x20}
      - {series: 'streamer_store_failures_total{instance="flaky"}', values: 0x8 2+2x5 12x10}
      - {series: 'streamer_store_up{instance="once"}', values: 1x3 0 1x20}
      - {series: 'streamer_store_failures_total{instance="once"}', values: 0x3 1x20}
    alert_rule_test:
      - alertname: StreamerStoreFailing
        eval_time: 4m
        exp_alerts:
          - exp_labels: {instance: full, severity: critical}
            exp_annotations:
              summary: Streamer cannot write its state on full
              description: &store Messages are not acknowledged until it can. The disk is probably full.
              runbook: docs/reference/alerts.md#streamerstorefailing
      - alertname: StreamerStoreFailing
        eval_time: 13m
        exp_alerts:
          - exp_labels: {instance: flaky, severity: critical}
            exp_annotations:
              summary: Streamer cannot write its state on flaky
              description: *store
              runbook: docs/reference/alerts.md#streamerstorefailing
      - {alertname: StreamerStoreFailing, eval_time: 22m}

  - name: a daemon that does not answer, or has left service discovery, fires; other jobs do not
    interval: 1m
    input_series:
      - {series: 'up{job="streamer",instance="a"}', values: 1x3 0x4 1x3 stale}
      - {series: 'up{job="node",instance="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: StreamerDown, eval_time: 5m}
      - alertname: StreamerDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: streamer, instance: a, severity: critical}
            exp_annotations:
              summary: Streamer is down on a
              description: &down Prometheus cannot scrape it, so no other Streamer alert can fire.
              runbook: docs/reference/alerts.md#streamerdown
      - {alertname: StreamerDown, eval_time: 11m}
      - alertname: StreamerDown
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Streamer is down
              description: *down
              runbook: docs/reference/alerts.md#streamerdown
