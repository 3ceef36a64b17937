# promtool test rules deploy/alerts_test.yml
# In each case the alert must fire for the job "bad", and not for the job "good".
rule_files: [alerts.yml]
tests:
  - name: the store is away
    interval: 1m
    input_series:
      - {series: 'fidstore_store_up{job="bad"}', values: 0x10}
      - {series: 'fidstore_store_up{job="good"}', values: 1 1 1 1 0 1x5}
    alert_rule_test:
      - alertname: FidstoreStoreDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: bad, severity: page}
            exp_annotations:
              summary: The service cannot reach its store.

  - name: requests fail
    interval: 1m
    input_series:
      - {series: 'fidstore_request_seconds_count{job="bad", status="503"}', values: 0+5x20}
      - {series: 'fidstore_request_seconds_count{job="good", status="503"}', values: 0+0.5x20}
      - {series: 'fidstore_request_seconds_count{job="bad", status="200"}', values: 0+100x20}
      - {series: 'fidstore_request_seconds_count{job="good", status="200"}', values: 0+100x20}
    alert_rule_test:
      - alertname: FidstoreRequestsFail
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: bad, severity: page}
            exp_annotations:
              summary: More than 1% of requests fail. The service's log says why.

  - name: a join needs a learner, and a model from files does not
    interval: 1m
    input_series:
      - {series: 'fidstore_learner_alive{job="bad"}', values: 0x20}
      - {series: 'fidstore_learner_alive{job="good"}', values: 0x20}
      - {series: 'fidstore_backlog_rows{job="bad"}', values: 7x20}
    alert_rule_test:
      - alertname: FidstoreLearnerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: bad, severity: page}
            exp_annotations:
              summary: No learner is running. Start the service with --learn.

  - name: a long-running trainer stops, and a short job ends
    interval: 1m
    input_series:
      - {series: 'fidstore_learner_alive{job="bad"}', values: 1x125 0x30}
      - {series: 'fidstore_learner_alive{job="good"}', values: 0x60 1x10 0x80}
    alert_rule_test:
      - alertname: FidstoreLiveTrainerDown
        eval_time: 140m
        exp_alerts:
          - exp_labels: {job: bad, severity: ticket}
            exp_annotations:
              summary: A trainer that ran for more than an hour has stopped.

  - name: the learner pauses
    interval: 1m
    input_series:
      - {series: 'fidstore_learner_paused{job="bad"}', values: 1x10}
      - {series: 'fidstore_learner_paused{job="good"}', values: 0x10}
    alert_rule_test:
      - alertname: FidstoreLearnerPaused
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: bad, severity: page}
            exp_annotations:
              summary: The learner has paused. Run fidstore learner status, and then resume or skip.

  - name: the learner falls behind
    interval: 1m
    input_series:
      - {series: 'fidstore_learner_lag_seconds{job="bad"}', values: 0+60x40}
      - {series: 'fidstore_learner_lag_seconds{job="good"}', values: 5x40}
    alert_rule_test:
      - alertname: FidstoreLearnerBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: bad, severity: ticket}
            exp_annotations:
              summary: Examples wait more than ten minutes to be learned.

  - name: an old model matters only while a learner runs
    interval: 1m
    input_series:
      - {series: 'fidstore_model_age_seconds{job="bad"}', values: 4000+60x20}
      - {series: 'fidstore_model_age_seconds{job="good"}', values: 4000+60x20}
      - {series: 'fidstore_learner_alive{job="bad"}', values: 1x20}
      - {series: 'fidstore_learner_alive{job="good"}', values: 0x20}
    alert_rule_test:
      - alertname: FidstoreModelStale
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: bad, severity: ticket}
            exp_annotations:
              summary: A learner is running, but has published nothing for an hour. Check its input.

  - name: impressions are lost
    interval: 1m
    input_series:
      - {series: 'fidstore_unrecorded_rows_total{job="bad"}', values: 0x10 9x10}
      - {series: 'fidstore_unrecorded_rows_total{job="good"}', values: 9x20}
    alert_rule_test:
      - alertname: FidstoreImpressionsLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: bad, severity: page}
            exp_annotations:
              summary: Rows were shown but not recorded. The impression log is full, or cannot be written.

  - name: clicks come late
    interval: 1m
    input_series:
      - {series: 'fidstore_late_feedback_total{job="bad"}', values: 0+30x50}
      - {series: 'fidstore_late_feedback_total{job="good"}', values: 0+2x50}
      - {series: 'fidstore_positive_rows_total{job="bad"}', values: 0+100x50}
      - {series: 'fidstore_positive_rows_total{job="good"}', values: 0+100x50}
    alert_rule_test:
      - alertname: FidstoreFeedbackLate
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: bad, severity: ticket}
            exp_annotations:
              summary: Many clicks come after their window, and are learned as 0. Lengthen join_window.

  - name: rows are skipped
    interval: 1m
    input_series:
      - {series: 'fidstore_skipped_rows_total{job="bad"}', values: 0x10 3x10}
      - {series: 'fidstore_skipped_rows_total{job="good"}', values: 3x20}
    alert_rule_test:
      - alertname: FidstoreRowsSkipped
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: bad, severity: ticket}
            exp_annotations:
              summary: The learner skips rows that it cannot read.

  - name: the served AUC falls
    interval: 1m
    input_series:
      - {series: 'fidstore_served_auc{job="bad"}', values: 0.7x300 0.55x60}
      - {series: 'fidstore_served_auc{job="good"}', values: 0.7x300 0.68x60}
    alert_rule_test:
      - alertname: FidstoreServedAucFell
        eval_time: 350m
        exp_alerts:
          - exp_labels: {job: bad, severity: page}
            exp_annotations:
              summary: The served AUC is 0.05 below that of the last day.

  - name: served predictions are too low
    interval: 1m
    input_series:
      - {series: 'fidstore_served_calibration{job="bad"}', values: 0.6x40}
      - {series: 'fidstore_served_calibration{job="good"}', values: 1.1x40}
    alert_rule_test:
      - alertname: FidstoreMiscalibrated
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: bad, severity: ticket}
            exp_annotations:
              summary: Served predictions are more than 25% above their labels, or the labels above them.

  - name: predictions leave the label rate
    interval: 1m
    input_series:
      - {series: 'fidstore_predicted_clicks_total{job="bad"}', values: 0+2x30}
      - {series: 'fidstore_predicted_clicks_total{job="good"}', values: 0+9x30}
      - {series: 'fidstore_predicted_rows_total{job="bad"}', values: 0+100x30}
      - {series: 'fidstore_predicted_rows_total{job="good"}', values: 0+100x30}
      - {series: 'fidstore_label_rate{job="bad"}', values: 0.08x30}
      - {series: 'fidstore_label_rate{job="good"}', values: 0.08x30}
    alert_rule_test:
      - alertname: FidstorePredictionsLeaveLabelRate
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: bad, severity: ticket}
            exp_annotations:
              summary: The mean prediction is less than half of the label rate, or more than twice it.

  - name: a caller stops sending a column
    interval: 1m
    input_series:
      - {series: 'fidstore_missing_share{job="bad", slot="user", side="serving"}', values: 1x30}
      - {series: 'fidstore_missing_share{job="good", slot="user", side="serving"}', values: 0.15x30}
      - {series: 'fidstore_missing_share{job="bad", slot="user", side="training"}', values: 0.1x30}
      - {series: 'fidstore_missing_share{job="good", slot="user", side="training"}', values: 0.1x30}
    alert_rule_test:
      - alertname: FidstoreMissingValuesDiffer
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, severity: ticket, slot: user}
            exp_annotations:
              summary: The share of missing values in user differs between serving and training.

  - name: a caller spells its values in another way
    interval: 1m
    input_series:
      - {series: 'fidstore_unknown_share{job="bad", slot="user", side="serving"}', values: 1x30}
      - {series: 'fidstore_unknown_share{job="good", slot="user", side="serving"}', values: 0.3x30}
      - {series: 'fidstore_unknown_share{job="bad", slot="user", side="training"}', values: 0.2x30}
      - {series: 'fidstore_unknown_share{job="good", slot="user", side="training"}', values: 0.2x30}
    alert_rule_test:
      - alertname: FidstoreUnknownValuesInServing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, severity: ticket, slot: user}
            exp_annotations:
              summary: Serving meets values of user that training does not. Are they spelt alike?
