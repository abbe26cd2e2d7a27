# yaml-language-server: $schema=.schemas/project.json
# Every key is optional. These are the defaults, a stage for incoming files, and an owner.
timezone: UTC
warehouses:
  default: {type: duckdb, path: warehouse.duckdb}
stages:
  inbox: {url: inbox}
  reports: {url: reports}
channels:
  email: {type: outbox}   # writes .eml files to outbox/; "type: smtp" sends them
on_failure: {to: you@example.com}   # who is told when a run fails, by the channel "email"
