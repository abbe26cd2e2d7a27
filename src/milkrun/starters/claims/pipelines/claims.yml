# yaml-language-server: $schema=../.schemas/pipeline.json
description: Each Monday, load last week's claims and mail every partner their own workbook and statement.
schedule: "0 6 * * 1"
period: week
dialect: duckdb   # translated when an environment has another warehouse
tasks:
  arrived:
    wait: {stage: inbox, pattern: "claims/*{{ run.date }}*.csv"}
    timeout: 2h
  load_claims:
    after: arrived
    load: {stage: inbox, pattern: "claims/*.csv", table: raw.claims, mode: merge, key: claim_id}
  load_partners:
    load: {stage: inbox, pattern: partners.csv, table: raw.partners, mode: replace}
  model:
    after: [load_claims, load_partners]
    sql: sql/model.sql
  measure:
    after: model
    profile: {table: mart.claims}
  verify:
    after: measure
    check:
      table: mart.claims
      rules:
        - not_null: [claim_id, partner_id, paid_on]
        - unique: claim_id
        - row_count: {min: 1}
        - range: {column: paid, min: 0}
        - sql: select * from mart.claims where paid > claimed
  partners:
    after: verify
    report:
      name: claims
      format: [xlsx, pdf]
      title: "Claims statement for {{ row.name }}"
      values: sql/this_week.sql
      sheets:
        Summary:
          query: sql/payout_by_week.sql
          kpis: [claims_this_week, claimed_this_week, paid_this_week, ratio_this_week]
          charts:
            - {type: column, x: week, y: [claimed, paid], title: Claimed and paid by week}
            - {type: line, x: week, y: payout_ratio, title: Payout ratio by week}
          hide: [partner_id]
          totals: {claims: sum, claimed: sum, paid: sum, payout_ratio: sum(paid) / sum(claimed)}
          formats: {week: d mmm, payout_ratio: "0.0%", ratio_this_week: "0.0%"}
          inline: true    # the figures, the charts and the table also appear in the mail
        Claims:
          query: |
            select * from mart.claims
            where paid_on >= {{ period.start }} and paid_on < {{ period.end }}
            order by paid_on, claim_id
          hide: [partner_id]
          labels: {claim_id: Claim}
          totals: [claimed, paid]
          highlight: {when: paid < claimed * 0.6, color: orange, columns: paid}
      burst: {by: partner_id, recipients: "select partner_id, name, email from mart.partners"}
      send:
        to: "{{ row.email }}"
        reply_to: partners@example.com
        subject: "{{ row.name }}: claims, {{ period.start }} to {{ period.last }}"
        body: |
          Hello {{ row.name }},

          In the week of {{ period.start }} we paid **{{ values.paid_this_week | format_number('#,##0.00') }}**. The attached files list each claim, and mark those of which less than 60% was paid.
