create table sides as select row_number() over () as ref, * from one_sided join scopes using (scope);

create table by_id as
select distinct ref, is_billed, scope, lookback_days, business_date, [kind, text] as key, false as needs_no_id
from sides unpivot (text for name in (channel_txn_id, alias_id));

-- How many partners each row could have, and one of them. Rows that are alike meet as one, since
-- a placeholder may be the key of thousands.
create macro choices(uses) as table
with alike as (
    select * exclude (ref), count(*) as size, min(ref) as first from query_table(uses) group by all
),
met as (
    select a.is_billed, a.scope, a.business_date, a.key, a.needs_no_id, sum(b.size) as partners, min(b.first) as partner
    from alike a
    join alike b on a.key = b.key and a.is_billed <> b.is_billed and a.scope <> b.scope
        and abs(a.business_date - b.business_date) <= least(a.lookback_days, b.lookback_days)
        and not (a.needs_no_id and b.needs_no_id)
    group by all
)
select ref, sum(partners) as partners, min(partner) as partner
from query_table(uses) join met using (is_billed, scope, business_date, key, needs_no_id)
group by ref;

create table options as from choices('by_id');

-- Two different channel ids are two movements, whatever their order.
create table by_order as
select
    ref, is_billed, scope, lookback_days, business_date, [kind, order_id, moved::text] as key,
    channel_txn_id is not null as needs_no_id
from sides anti join options using (ref)
where order_id is not null;

insert into options from choices('by_order');

create table marks as
with pairs as (
    select b, l
    from options ours
    join options theirs on theirs.ref = ours.partner
    join sides b on b.ref = ours.ref
    join sides l on l.ref = theirs.ref
    where b.is_billed and ours.partners = 1 and theirs.partners = 1
        and not coalesce(b.refund_id <> l.refund_id and (b.channel_txn_id is null or l.channel_txn_id is null), false)
)
select
    b.scope, b.business_date, b.kind, b.order_id, b.channel_txn_id, b.alias_id,
    1 as channel_rows, b.moved as channel_amount, l.scope as other_scope,
    l.local_id, l.local_status, l.moved as local_amount, l.local_fee, l.local_currency,
    if(l.order_id <> b.order_id, l.order_id, null) as local_order_id,
    l.business_date as local_date, l.local_file, l.local_line
from pairs
union all by name
select
    l.scope, l.business_date, l.kind, l.order_id, l.channel_txn_id,
    0 as channel_rows, l.local_id, l.moved as local_amount, b.scope as other_scope, b.difference_id as superseded_by
from pairs;
