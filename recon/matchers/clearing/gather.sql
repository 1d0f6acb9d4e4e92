-- Fetch the touched rows, and number them in an order that owes nothing to the order in the files.
create table fetched as
select *, row_number() over (
    order by business_date, occurred_at nulls last, id, channel_txn_id, order_id, refund_id,
        amount, fee, status, currency, kind, side, row_no
) as ref
from (
    select t.*, kind, status, null as id, order_id, refund_id, channel_txn_id, currency, amount, fee, occurred_at
    from touched t join bill_entries using (business_date, row_no) where side = 'bill'
    union all
    select t.*, kind, status, id, order_id, refund_id, channel_txn_id, currency, amount, fee, occurred_at
    from touched t join local_entries using (business_date, row_no) where side = 'local'
);

-- From here on a key is a number. Equal text is one key only while no more than `lookback_days`
-- lie between one use and the next.
create table keys as
with uses as (
    from (select ref, side, kind, business_date, channel_txn_id, order_id, id from fetched)
    unpivot (text for name in (channel_txn_id, order_id, id))
),
texts as (
    select name, kind, text, min(ref) as first_ref, max(business_date) - min(business_date) as span
    from uses
    group by all
)
select ref, side, business_date, name, first_ref as key, span
from uses join texts using (name, kind, text);

update keys set key = stretch.key
from (
    select ref, name, max(if(gap <= getvariable('lookback_days'), null, ref)) over in_order as key
    from (
        select *, business_date - lag(business_date) over (partition by name, key order by ref) as gap
        from keys
        where span > getvariable('lookback_days')
    )
    window in_order as (partition by name, key order by ref)
) stretch
where keys.ref = stretch.ref and keys.name = stretch.name;

-- The passes get the leftovers, the twins that come again (as reach.py finds them), and whatever is
-- connected to those. Any other touched row goes back to being a twin.
create table rows as
with recursive seeds as (
    select ref from fetched where is_leftover
    union
    select ref
    from (select *, if(name = 'order_id', getvariable('grace'), getvariable('lookback_days')) as days from keys)
    where span > 0 and (side = 'bill' or name = 'id')
    qualify count(*) over (
        partition by name, key, side order by business_date range between days preceding and days following
    ) > count(*) over (partition by name, key, side, business_date)
),
reached (name, key) as (
    select name, key from keys semi join seeds using (ref)
    union
    select other.name, other.key from reached join keys using (name, key) join keys other using (ref)
),
numbered as (
    select
        ref,
        min(key) filter (name = 'channel_txn_id') as txn_key,
        min(key) filter (name = 'order_id') as order_key,
        min(key) filter (name = 'id') as id_key
    from keys semi join reached using (name, key)
    group by ref
)
from fetched left join numbered using (ref)
where is_leftover or numbered.ref is not null;

drop table fetched;
drop table keys;
