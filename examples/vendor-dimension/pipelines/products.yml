description: Turn the vendor's daily price list into a dimension that keeps its history.
schedule: "0 5 * * *"
tasks:
  arrived:
    wait: {stage: inbox, pattern: "prices_{{ run.date }}.csv"}
    timeout: 3h
  dimension:
    after: arrived
    load:
      stage: inbox
      pattern: "prices_{{ run.date }}.csv"
      table: dim_product
      mode: history
      key: SKU
      delete_missing: true
      ignore_changes: Listed On
      columns: {SKU: text, Price: "decimal(10,2)"}
      decimal: ","
      date_format: DD.MM.YYYY
      rules:
        - not_null: Price
        - range: {column: Price, min: 0.01}
