select
  partner_id,
  count(*) as claims_this_week,
  sum(claimed) as claimed_this_week,
  sum(paid) as paid_this_week,
  (sum(paid) / sum(claimed))::decimal(9, 6) as ratio_this_week
from mart.claims
where paid_on >= {{ period.start }} and paid_on < {{ period.end }}
group by 1
