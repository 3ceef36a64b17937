"""Background work: following and compacting the log, renewing rows and sweeping."""
