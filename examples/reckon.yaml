# Every key is optional. The demo polls far faster than a real node needs to.
schedules:
  git: "@every 2s"
  cluster: "@every 1s"
