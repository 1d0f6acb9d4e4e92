-- Fetch the touched rows, and number them in an order that owes nothing to the order in the files.
create table fetched as
select *, row_number() over (
    order by scope_no, business_date, occurred_at nulls last, id, channel_txn_id, order_id, refund_id,
        amount, fee, status, currency, kind, side, alias_id, contract_fee, row_no
) as ref
from (
    select t.*, kind, status, null as id, order_id, refund_id, channel_txn_id, alias_id,
        currency, amount, fee, occurred_at, read_at, contract_fee
    from touched t join bill_entries using (scope_no, business_date, row_no) where side = 'bill'
    union all
    select t.*, kind, status, id, order_id, refund_id, channel_txn_id, null,
        currency, amount, fee, occurred_at, read_at, null
    from touched t join local_entries using (scope_no, business_date, row_no) where side = 'local'
);

-- From here on a key is a number. Equal text is one key only within a scope, and while no more than
-- `lookback_days` lie between one use and the next. So the passes never join two scopes' rows.
create table keys as
with uses as (
    -- An alias is one more channel id of its row.
    select *, field = 'alias_id' as is_alias, if(is_alias, 'channel_txn_id', field) as name
    from (select ref, scope_no, side, kind, business_date, channel_txn_id, alias_id, order_id, id from fetched)
    unpivot (text for field in (channel_txn_id, alias_id, order_id, id))
),
texts as (
    select scope_no, name, kind, text, min(2 * ref + is_alias::integer) as first_use, max(business_date) - min(business_date) as span
    from uses
    group by all
)
select ref, side, business_date, name, is_alias, first_use as key, span
from uses join texts using (scope_no, name, kind, text);

update keys set key = stretch.key
from (
    select
        ref, name, is_alias,
        max(if(gap <= getvariable('lookback_days'), null, 2 * ref + is_alias::integer)) over in_order as key
    from (
        select *, business_date - lag(business_date) over (partition by name, key order by ref, is_alias) as gap
        from keys
        where span > getvariable('lookback_days')
    )
    window in_order as (partition by name, key order by ref, is_alias)
) stretch
where keys.ref = stretch.ref and keys.name = stretch.name and keys.is_alias = stretch.is_alias;

-- The passes get the leftovers, the rows that decisions name, the twins that come again (as reach.py finds them), and whatever is
-- connected to those. Any other touched row goes back to being a twin.
create table rows as
with recursive seeds as (
    select ref from fetched where is_leftover
    union
    select ref
    from fetched f
    semi join members m on (m.side, m.business_date) = (f.side, f.business_date)
        and content(m.kind, m.id, m.order_id, m.channel_txn_id, m.amount) = content(f.kind, f.id, f.order_id, f.channel_txn_id, f.amount)
    union
    select ref
    from (select *, if(name = 'order_id', getvariable('grace'), getvariable('lookback_days')) as days from keys)
    where span > 0 and not is_alias and (side = 'bill' or name = 'id')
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
        min(key) filter (name = 'channel_txn_id' and not is_alias) as txn_key,
        txn_key as stated_key, -- stays when an alias is resolved
        min(key) filter (is_alias) as alias_key,
        min(key) filter (name = 'order_id') as order_key,
        min(key) filter (name = 'id') as id_key
    from keys semi join reached using (name, key)
    group by ref
)
from fetched left join numbered using (ref)
where is_leftover or numbered.ref is not null;

drop table fetched;
drop table keys;
