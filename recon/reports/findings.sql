-- What a report needs of some days' results. Opening a small file costs more than reading it,
-- so each is opened once, and not through the views.

create or replace table batch as
select
    place, scope, f.business_date, is_carried,
    outcome, state, category, kind, amount, difference_id, cleared_on,
    subject_id, order_id, channel_txn_id, expected_state, actual_state, other_scope,
    channel_amount, channel_currency, channel_fee, contract_fee, channel_file, channel_line,
    local_id, local_order_id, local_status, local_amount, local_currency, local_fee, local_file, local_line
from {cases}
join files f using (filename);

create table if not exists listed as from batch limit 0;

insert into listed from batch where state is not null and not (is_carried and state = 'cleared');

-- What clearing has added to the twins' money, and taken from it.
select scope, business_date, sum(amount)
from (
    select scope, business_date, channel_amount as amount from batch
    where outcome = 'matched' and state is distinct from 'cleared' and not is_carried
    union all
    select scope, f.business_date, -amount from {rulings} join files f using (filename)
    where side = 'bill' and was_twin
)
group by all;
