select
  partner_id,
  date_trunc('week', paid_on)::date as week,
  count(*) as claims,
  sum(claimed) as claimed,
  sum(paid) as paid,
  (sum(paid) / sum(claimed))::decimal(9, 6) as payout_ratio
from mart.claims
where paid_on >= {{ period.end - days(84) }} and paid_on < {{ period.end }}
group by 1, 2
order by 2
