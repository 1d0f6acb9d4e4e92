delete from store.early_cases;

select ticket_id
from store.all_tickets
anti join (from store.all_days where matched_version is not null) using (merchant, channel, currency, business_date)
where state <> 'closed';
