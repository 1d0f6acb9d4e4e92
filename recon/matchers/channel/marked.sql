-- The one-sided differences whose other side is in another scope. A mark names its row by content,
-- so it outlasts a version that only moves the row, and lapses when the row changes.
alter view settled rename to unmarked;

create macro marked_row(channel_rows, kind, order_id, channel_txn_id, alias_id, channel_amount, local_id, local_amount) as
    if(
        channel_rows = 1,
        'bill' || content(kind, alias_id, order_id, channel_txn_id, channel_amount),
        'local' || content(kind, local_id, order_id, channel_txn_id, local_amount)
    );

create view settled as
with met as (
    select c.*, m, m.channel_rows = 1 as is_billed_here, m.channel_rows = 0 as is_billed_elsewhere
    from (
        select *, case
            when channel_rows + local_rows = 1 and category in ('missing_local', 'duplicate_payment', 'missing_channel', 'unclaimed')
            then marked_row(channel_rows, kind, order_id, channel_txn_id, alias_id, channel_amount, local_id, local_amount)
        end as named
        from unmarked
    ) c
    left join (
        select *, marked_row(channel_rows, kind, order_id, channel_txn_id, alias_id, channel_amount, local_id, local_amount) as named
        from marks
    ) m on m.scope_no = c.scope_no and m.business_date = c.business_date and m.named = c.named
)
select
    * exclude (m, named, is_billed_here, is_billed_elsewhere) replace (
        if(is_billed_elsewhere, 'billed_elsewhere', outcome) as outcome,
        case when is_billed_here then 'scope_mismatch' when m.other_scope is null then category end as category,
        if(is_billed_elsewhere, null, difference_id) as difference_id,
        if(is_billed_elsewhere, null, amount) as amount,
        waits and m.other_scope is null as waits,
        coalesce(local_id, m.local_id) as local_id,
        coalesce(local_order_id, m.local_order_id) as local_order_id,
        coalesce(local_status::text, m.local_status) as local_status,
        coalesce(local_amount, m.local_amount) as local_amount,
        coalesce(local_fee, m.local_fee) as local_fee,
        coalesce(local_currency::text, m.local_currency) as local_currency,
        coalesce(local_date, m.local_date) as local_date,
        coalesce(local_file::text, m.local_file) as local_file,
        coalesce(local_line, m.local_line) as local_line
    ),
    m.other_scope, m.superseded_by
from met;
