# Prometheus alert rules for a fidstore service. Give each namespace's service a scrape job of its own.
# Every instance of a service reports the same learner, so the rules take them together, by job.
groups:
  - name: fidstore
    rules:
      - alert: FidstoreStoreDown
        expr: min by (job) (fidstore_store_up) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: The service cannot reach its store.

      - alert: FidstoreRequestsFail
        expr: |
          sum by (job) (rate(fidstore_request_seconds_count{status=~"5.."}[5m]))
            / sum by (job) (rate(fidstore_request_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: More than 1% of requests fail. The service's log says why.

      # A model that was trained on files needs no learner. A join always does.
      - alert: FidstoreLearnerDown
        expr: max by (job) (fidstore_learner_alive) == 0 and on (job) fidstore_backlog_rows
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No learner is running. Start the service with --learn.

      - alert: FidstoreLiveTrainerDown
        expr: |
          max by (job) (fidstore_learner_alive) == 0
            and on (job) min_over_time(fidstore_learner_alive[1h:1m] offset 1h) == 1
            unless on (job) fidstore_backlog_rows
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A trainer that ran for more than an hour has stopped.

      - alert: FidstoreLearnerPaused
        expr: max by (job) (fidstore_learner_paused) == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: The learner has paused. Run fidstore learner status, and then resume or skip.

      - alert: FidstoreLearnerBehind
        expr: max by (job) (fidstore_learner_lag_seconds) > 600
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Examples wait more than ten minutes to be learned.

      - alert: FidstoreModelStale
        expr: max by (job) (fidstore_model_age_seconds) > 3600 and on (job) fidstore_learner_alive == 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: A learner is running, but has published nothing for an hour. Check its input.

      - alert: FidstoreImpressionsLost
        expr: sum by (job) (increase(fidstore_unrecorded_rows_total[10m])) > 0
        labels: {severity: page}
        annotations:
          summary: Rows were shown but not recorded. The impression log is full, or cannot be written.

      - alert: FidstoreFeedbackLate
        expr: |
          max by (job) (rate(fidstore_late_feedback_total[30m]))
            > 0.1 * max by (job) (rate(fidstore_positive_rows_total[30m]))
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: Many clicks come after their window, and are learned as 0. Lengthen join_window.

      - alert: FidstoreRowsSkipped
        expr: max by (job) (increase(fidstore_skipped_rows_total[30m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: The learner skips rows that it cannot read.

      - alert: FidstoreServedAucFell
        expr: |
          max by (job) (avg_over_time(fidstore_served_auc[30m]))
            < max by (job) (avg_over_time(fidstore_served_auc[1d] offset 30m)) - 0.05
        for: 15m
        labels: {severity: page}
        annotations:
          summary: The served AUC is 0.05 below that of the last day.

      - alert: FidstoreMiscalibrated
        expr: abs(ln(max by (job) (fidstore_served_calibration))) > scalar(ln(vector(1.25)))
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: Served predictions are more than 25% above their labels, or the labels above them.

      # This needs no join. It is loose, since the predicted rows need not be the ones that are learned.
      - alert: FidstorePredictionsLeaveLabelRate
        expr: |
          abs(ln(
            sum by (job) (rate(fidstore_predicted_clicks_total[15m]))
              / sum by (job) (rate(fidstore_predicted_rows_total[15m]))
              / max by (job) (fidstore_label_rate)
          )) > scalar(ln(vector(2)))
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The mean prediction is less than half of the label rate, or more than twice it.

      - alert: FidstoreMissingValuesDiffer
        expr: |
          abs(
            avg by (job, slot) (avg_over_time(fidstore_missing_share{side="serving"}[15m]))
              - avg by (job, slot) (avg_over_time(fidstore_missing_share{side="training"}[15m]))
          ) > 0.2
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "The share of missing values in {{ $labels.slot }} differs between serving and training."

      - alert: FidstoreUnknownValuesInServing
        expr: |
          avg by (job, slot) (avg_over_time(fidstore_unknown_share{side="serving"}[15m]))
            - avg by (job, slot) (avg_over_time(fidstore_unknown_share{side="training"}[15m])) > 0.3
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Serving meets values of {{ $labels.slot }} that training does not. Are they spelt alike?"
