-- One link for each case: its first row on either side, and the sums of all its rows.
insert into links by name
with sides as (
    select
        lead, side, any_value(pass) as pass, any_value(mark) as mark, min(ref) as ref,
        count(*) as size, sum(amount) as amount, if(count(fee) = count(*), sum(fee), null) as fee,
        if(count(contract_fee) > 0, sum(coalesce(contract_fee, rows.fee)), null) as contract_fee
    from placed
    join rows using (ref)
    group by lead, side
),
firsts as (
    select sides.*, scope_no, business_date, row_no, kind, status, stated_key as txn_key, alias_id, id_key, order_key, occurred_at
    from sides
    join rows using (ref)
)
select
    coalesce(b.scope_no, l.scope_no) as scope_no,
    coalesce(b.business_date, l.business_date) as business_date,
    b.row_no as channel_row,
    l.business_date as local_date,
    l.row_no as local_row,
    coalesce(b.pass, l.pass) as pass,
    coalesce(b.mark, l.mark) as mark,
    b.size as channel_rows, b.amount as channel_amount, b.fee as channel_fee, b.contract_fee,
    l.size as local_rows, l.amount as local_amount, l.fee as local_fee,
    -- Tells apart the cases that judge.sql gives one anchor.
    row_number() over (
        partition by
            coalesce(b.scope_no, l.scope_no),
            nullif(coalesce(b.mark, l.mark), 'duplicate_payment'),
            case
                when b.mark = 'ambiguous' then ['order', b.order_key::text]
                when coalesce(b.txn_key, l.txn_key) is not null then ['channel', coalesce(b.txn_key, l.txn_key)::text]
                when l.id_key is not null then ['local', l.id_key::text]
                when coalesce(b.order_key, l.order_key) is not null then ['order', coalesce(b.order_key, l.order_key)::text]
                else [coalesce(b.kind, l.kind), coalesce(b.business_date, l.business_date)::text, b.amount::text, l.amount::text, b.alias_id]
            end
        order by b.ref is null, l.status <> 'succeeded', lead
    ) as ordinal
from (from firsts where side = 'bill') b
full join (from firsts where side = 'local') l using (lead);
