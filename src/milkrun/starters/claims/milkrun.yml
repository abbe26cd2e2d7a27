# yaml-language-server: $schema=.schemas/project.json
# The milkrun demo. All of its data is made up.
timezone: UTC
brand:
  name: Acme Claims
  logo: assets/logo.png
  color: "#0b5cad"
  footer: Questions? Write to partners@example.com.
stages:
  inbox: {url: data/inbox}
channels:
  email: {type: outbox, from: "Claims reporting <reports@example.com>"}
on_failure: {to: data-team@example.com}
