-- Each scope's one-sided rows, as they would be without marks.
create view one_sided_of_cases as
select
    channel_rows = 1 as is_billed, if(is_billed, channel_amount, local_amount) as moved,
    scope, business_date, difference_id, kind, order_id, refund_id, channel_txn_id, alias_id,
    local_id, local_status, local_fee, local_currency, local_file, local_line,
    other_scope is not null as is_marked
from cases
where channel_rows + local_rows = 1 and (
    category in ('missing_local', 'duplicate_payment', 'missing_channel', 'unclaimed', 'scope_mismatch')
    or outcome = 'billed_elsewhere'
);
