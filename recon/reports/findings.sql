-- Over the views of some days: their differences, and what their clean matches come to.

-- A record that was booked to a scope outside the report is that scope's data.
create table listed as
select
    place, scope, business_date, state, category, kind, amount, difference_id, cleared_on,
    coalesce(subject_id, order_id, local_order_id) as reference, channel_txn_id,
    channel_amount, channel_currency, channel_fee, contract_fee, channel_file, channel_line,
    expected_state, actual_state,
    if(is_ours, columns('^(local_(id|order_id|status|amount|currency|fee|file|line)|other_scope)$'), null) as "\1"
from (
    select
        *,
        merchant || '/' || channel || '/' || currency as scope,
        other_scope is null or other_scope in (select scope from reported) as is_ours
    from differences
)
join reported using (scope);

create table sums as
select scope, business_date, category, state, count(*), coalesce(sum(amount), 0) from listed group by all;

-- What clearing has added to the twins' money, and taken from it. The `matches` view would read every row.
create table beyond_twins as
select scope, day, sum(amount) as amount
from (
    select scope, day, channel_amount as amount from store.current_cases where outcome = 'matched'
    union all
    select scope, day, -amount from store.rulings_rows where side = 'bill' and was_twin
)
group by all;
