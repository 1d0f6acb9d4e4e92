create temporary view unmatched_tickets as
select ticket_id
from all_tickets
anti join (from all_days where matched_version is not null) using (merchant, channel, currency, business_date)
where state <> 'closed';
