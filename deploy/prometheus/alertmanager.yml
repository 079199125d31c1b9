route:
  receiver: operators
  # One message for each kind of trouble, however many streams have it.
  group_by: [alertname, instance]
  repeat_interval: 12h
  routes:
    # One faulty input can also shift the predictions and the errors, so these share a message.
    # They are not inhibited: a field that stays missing would then hide the next fault.
    - matchers: ['alertname =~ "Streamer(Field.*|.*Drift|LastingAnomaly|Bias|ManyRejections)"']
      group_by: [instance]

inhibit_rules:
  # A daemon that is down or behind has no recent messages, so its streams' silence is no news.
  - source_matchers: ['alertname =~ "StreamerSourceDown|StreamerStoreFailing|StreamerConsumerLag"']
    target_matchers: ['alertname = "StreamerFeedSilent"']
    equal: [job, instance]
  # Predictions pile up whenever labels stop.
  - source_matchers: ['alertname = "StreamerLabelsStopped"']
    target_matchers: ['alertname = "StreamerPredictionsPilingUp"']
    equal: [job, instance, stream, target]

receivers:
  # Add email_configs, slack_configs or webhook_configs. Until then alerts show on port 9093 only.
  - name: operators
